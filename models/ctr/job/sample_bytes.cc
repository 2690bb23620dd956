#include "models/ctr/job/sample_bytes.h"

#include <algorithm>
#include <cstring>

namespace paddle_dp::models {
namespace {

// A sample is stored as this, its numbers, the key and field of each id, and its kept text.
struct SampleHeader {
  int64_t position, cmatch_rank;
  uint64_t group;
  uint32_t ids, kept_bytes, numbers;
  uint16_t clicked, in_mask;
};
static_assert(std::has_unique_object_representations_v<SampleHeader>, "padding would change a sample's checksum");
using StoredField = uint16_t;
static_assert(most_columns <= UINT16_MAX);

template <class T>
void put_value(const T& value, char*& bytes) {
  std::memcpy(bytes, &value, sizeof value);
  bytes += sizeof value;
}

template <class T>
T take_value(std::string_view& bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace

double bytes_of_samples(int64_t samples, int64_t ids, int64_t numbers) {
  return static_cast<double>(samples) * static_cast<double>(sizeof(SampleHeader) + numbers * sizeof(double)) +
         static_cast<double>(ids) * (sizeof(uint64_t) + sizeof(StoredField));
}

size_t bytes_of_sample(const Sample& sample) {
  return static_cast<size_t>(bytes_of_samples(1, std::ssize(sample.ids), std::ssize(sample.numbers))) +
         sample.kept.size();
}

void append_sample(const Sample& sample, std::string& bytes) {
  const size_t start = bytes.size();
  bytes.resize(start + bytes_of_sample(sample));
  char* next = &bytes[start];
  put_value(SampleHeader{sample.position, sample.cmatch_rank, sample.group, static_cast<uint32_t>(sample.ids.size()),
                         static_cast<uint32_t>(sample.kept.size()), static_cast<uint32_t>(sample.numbers.size()),
                         sample.clicked, sample.in_mask},
            next);
  for (const double number : sample.numbers) put_value(number, next);
  for (const Sample::Id& id : sample.ids) {
    put_value(id.key, next);
    put_value(static_cast<StoredField>(id.field), next);
  }
  std::ranges::copy(sample.kept, next);
}

std::pair<int64_t, std::string_view> take_sample_bytes(std::string_view& bytes) {
  const std::string_view all = bytes;
  const auto header = take_value<SampleHeader>(bytes);
  const size_t size = static_cast<size_t>(bytes_of_samples(1, header.ids, header.numbers)) + header.kept_bytes;
  bytes = all.substr(size);
  return {header.position, all.substr(0, size)};
}

Sample take_sample(std::string_view& bytes) {
  const auto header = take_value<SampleHeader>(bytes);
  Sample sample{.ids = std::vector<Sample::Id>(header.ids),
                .numbers = std::vector<double>(header.numbers),
                .clicked = header.clicked != 0,
                .in_mask = header.in_mask != 0,
                .cmatch_rank = header.cmatch_rank,
                .position = header.position,
                .group = header.group};
  for (double& number : sample.numbers) number = take_value<double>(bytes);
  for (Sample::Id& id : sample.ids) id = {take_value<uint64_t>(bytes), take_value<StoredField>(bytes)};
  sample.kept = bytes.substr(0, header.kept_bytes);
  bytes.remove_prefix(header.kept_bytes);
  return sample;
}

}  // namespace paddle_dp::models
