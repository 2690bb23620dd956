#include <numeric>

#include <paddle_dp/programs/fingerprint.h>

#include "runtime/base/check.h"
#include "runtime/core/sampled_digest.h"

namespace paddle_dp::models {
namespace {

std::string in_hexadecimal(const Checksum& checksum) { return fmt::format("{:016x}", checksum.value()); }

void add_file(Checksum& checksum, const std::filesystem::path& path, int64_t size, int64_t budget) {
  const FileDescriptor file = open_for_reading(path);
  add_sampled(checksum, size, budget, [&](int64_t offset, int64_t length) {
    std::string block(length, '\0');
    const ssize_t count = pread(file.get(), block.data(), length, offset);
    if (count < 0) fail_with_errno<FileError>("{}: cannot be read", path.string());
    require<FileError>(count == length, "{}: has changed while it was being read", path.string());
    return block;
  });
}

}  // namespace

std::string fingerprint_of_files(std::span<const std::filesystem::path> files) {
  return fingerprint_of_files(files, fingerprint_budget);
}

std::string fingerprint_of_files(std::span<const std::filesystem::path> files, int64_t budget) {
  constexpr size_t most_files = 1 << 14;
  const size_t count = std::min(files.size(), most_files);
  const auto sampled = [&](size_t i) { return files[i * files.size() / count]; };
  std::vector<int64_t> sizes(count, -1);
  for (size_t i = 0; i < count; ++i) {
    if (is_regular_file(sampled(i))) sizes[i] = static_cast<int64_t>(file_size(sampled(i)));
  }
  const bool reads_all = std::reduce(sizes.begin(), sizes.end()) <= budget;
  Checksum checksum;
  checksum.add(std::to_string(files.size()) + " files");
  for (size_t i = 0; i < count; ++i) {
    if (sizes[i] >= 0) add_file(checksum, sampled(i), sizes[i], budget / (reads_all ? 1 : std::ssize(sizes)));
  }
  return in_hexadecimal(checksum);
}

std::string fingerprint_of_words(std::span<const std::string> words) {
  Checksum checksum;
  for (const std::string& word : words) checksum.add({word.c_str(), word.size() + 1});
  return in_hexadecimal(checksum);
}

std::string fingerprint_of(const Tensor& tensor) {
  Checksum checksum;
  add_sampled(checksum, tensor);
  return in_hexadecimal(checksum);
}

}  // namespace paddle_dp::models
