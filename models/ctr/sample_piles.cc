#include "models/ctr/sample_piles.h"

#include <fcntl.h>

#include <cstring>
#include <filesystem>

#include "models/datasets/byte_source.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

// A sample is stored as this, its numbers, and the key and field of each id.
struct SampleHeader {
  int64_t position, cmatch_rank;
  uint32_t ids;
  uint16_t numbers;
  bool clicked, in_mask;
};
using StoredField = uint16_t;
static_assert(Schema::most_columns <= UINT16_MAX && Schema::most_numbers <= UINT16_MAX);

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

void visit_stored(std::string_view bytes, const std::function<void(Sample)>& visit) {
  while (!bytes.empty()) {
    const auto header = take_value<SampleHeader>(bytes);
    Sample sample{.ids = std::vector<Sample::Id>(header.ids),
                  .numbers = std::vector<double>(header.numbers),
                  .clicked = header.clicked,
                  .in_mask = header.in_mask,
                  .cmatch_rank = header.cmatch_rank,
                  .position = header.position};
    for (double& number : sample.numbers) number = take_value<double>(bytes);
    for (Sample::Id& id : sample.ids) id = {take_value<uint64_t>(bytes), take_value<StoredField>(bytes)};
    visit(std::move(sample));
  }
}

constexpr const char* scratch_advice = "set TMPDIR to a folder on a disk with room for a copy of the training data";

std::filesystem::path scratch_folder() {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  require<FileError>(!error, "there is no folder for shuffling ({}); {}", error.message(), scratch_advice);
  return folder;
}

[[noreturn]] void fail_in_scratch() {
  const std::string cause = std::generic_category().message(errno);
  fail<FileError>("{}: cannot hold the scratch file for shuffling ({}); {}", scratch_folder().string(), cause,
                  scratch_advice);
}

FileDescriptor nameless_file() {
  std::string name = scratch_folder() / "paddle-dp-shuffle-XXXXXX";
  FileDescriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file || unlink(name.c_str()) != 0) fail_in_scratch();
  return file;
}

}  // namespace

double SamplePiles::bytes_for(int64_t samples, int64_t ids, int64_t numbers) {
  return static_cast<double>(samples) * static_cast<double>(sizeof(SampleHeader) + numbers * sizeof(double)) +
         static_cast<double>(ids) * (sizeof(uint64_t) + sizeof(StoredField));
}

double SamplePiles::scratch_bytes() { return static_cast<double>(space(scratch_folder()).available); }

SamplePiles::SamplePiles(const std::vector<int64_t>& numbers, size_t memory_bytes)
    : chunk_bytes_(std::max<size_t>(memory_bytes / numbers.size(), 2 << 10)) {
  for (const int64_t number : numbers) piles_[number] = {};
}

void SamplePiles::add(int64_t pile, const Sample& sample) {
  Pile& target = piles_.at(pile);
  const auto size = static_cast<size_t>(bytes_for(1, std::ssize(sample.ids), std::ssize(sample.numbers)));
  if (!target.unwritten.empty() && target.unwritten.size() + size > chunk_bytes_) write_out(target);
  target.unwritten.reserve(chunk_bytes_);
  target.unwritten.append(size, '\0');
  char* bytes = &target.unwritten[target.unwritten.size() - size];
  put_value(SampleHeader{sample.position, sample.cmatch_rank, static_cast<uint32_t>(sample.ids.size()),
                         static_cast<uint16_t>(sample.numbers.size()), sample.clicked, sample.in_mask},
            bytes);
  for (const double number : sample.numbers) put_value(number, bytes);
  for (const Sample::Id& id : sample.ids) {
    put_value(id.key, bytes);
    put_value(static_cast<StoredField>(id.field), bytes);
  }
}

void SamplePiles::for_each_in(int64_t pile, const std::function<void(Sample)>& visit) const {
  const Pile& source = piles_.at(pile);
  visit_stored(source.unwritten, visit);
  for (Chunk chunk = source.last_written; chunk.bytes > 0;) {
    const std::string stored = read_in(chunk);
    std::string_view bytes = stored;
    chunk = take_value<Chunk>(bytes);
    visit_stored(bytes, visit);
  }
}

void SamplePiles::write_out(Pile& pile) {
  if (!file_) file_ = nameless_file();
  const std::string chunk =
      std::string(reinterpret_cast<const char*>(&pile.last_written), sizeof(Chunk)) + pile.unwritten;
  if (!write_all(file_.get(), chunk)) fail_in_scratch();
  pile.last_written = {file_bytes_, std::ssize(chunk)};
  file_bytes_ += std::ssize(chunk);
  pile.unwritten.clear();
}

std::string SamplePiles::read_in(Chunk chunk) const {
  std::string bytes(chunk.bytes, '\0');
  fill_buffer(bytes, [&](std::span<char> rest) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(file_.get(), rest.data(), rest.size(), chunk.offset));
    if (count <= 0) fail_in_scratch();
    chunk.offset += count;
    return static_cast<size_t>(count);
  });
  return bytes;
}

}  // namespace paddle_dp::models
