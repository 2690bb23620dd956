#include "models/ctr/job/sample_piles.h"

#include <fcntl.h>

#include <filesystem>

#include <paddle_dp/programs/datasets/byte_source.h>

#include "models/ctr/job/sample_bytes.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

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

double SamplePiles::scratch_bytes() { return static_cast<double>(space(scratch_folder()).available); }

SamplePiles::SamplePiles(const std::vector<int64_t>& numbers, size_t memory_bytes)
    : chunk_bytes_(std::max<size_t>(memory_bytes / numbers.size(), 2 << 10)) {
  for (const int64_t number : numbers) piles_[number] = {};
}

void SamplePiles::add(int64_t pile, const Sample& sample) {
  Pile& target = piles_.at(pile);
  if (!target.unwritten.empty() && target.unwritten.size() + bytes_of_sample(sample) > chunk_bytes_) write_out(target);
  target.unwritten.reserve(chunk_bytes_);
  append_sample(sample, target.unwritten);
}

void SamplePiles::read(int64_t pile, std::string& bytes) const {
  const Pile& source = piles_.at(pile);
  bytes.assign(source.unwritten);
  for (Chunk chunk = source.last_written; chunk.bytes > 0;) {
    const size_t count = chunk.bytes - sizeof chunk;
    bytes.resize(bytes.size() + count);
    read_in(chunk.offset + int64_t{sizeof chunk}, std::span(bytes).last(count));
    read_in(chunk.offset, {reinterpret_cast<char*>(&chunk), sizeof chunk});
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

void SamplePiles::read_in(int64_t offset, std::span<char> bytes) const {
  fill_buffer(bytes, [&](std::span<char> rest) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(file_.get(), rest.data(), rest.size(), offset));
    if (count <= 0) fail_in_scratch();
    offset += count;
    return static_cast<size_t>(count);
  });
}

}  // namespace paddle_dp::models
