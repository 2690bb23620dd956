#include "models/datasets/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <zlib.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {

InputFile::InputFile(const std::filesystem::path& path)
    : path_(path), file_(gzdopen(fcntl(open_for_reading(path).get(), F_DUPFD_CLOEXEC, 0), "rb"), gzclose) {
  if (!file_) fail_with_errno<FileError>("{}: cannot be opened", path_);
  gzbuffer(file_.get(), 1 << 16);
}

bool InputFile::is_gzipped() const { return gzdirect(file_.get()) == 0; }

size_t InputFile::read(std::span<char> buffer) {
  const size_t count = gzfread(buffer.data(), 1, buffer.size(), file_.get());
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_with_errno<FileError>("{}: cannot be read", path_);
  require<FileError>(status != Z_BUF_ERROR, "{}: is cut off: its gzip stream ends early", path_);
  require<FileError>(status == Z_OK, "{}: its gzip stream is damaged", path_);
  return count;
}

Tensor InputFile::read_up_to(int64_t limit) {
  // `realloc` moves large blocks by remapping their pages, so growing needs no second copy.
  std::unique_ptr<char, void (*)(void*)> bytes(nullptr, std::free);
  int64_t size = 0;
  for (int64_t capacity = 0; size == capacity && size < limit;) {
    capacity = std::min(limit, std::max<int64_t>(2 * capacity, 1 << 20));
    char* const old = bytes.release();
    auto* const grown = static_cast<char*>(std::realloc(old, capacity));
    bytes.reset(grown != nullptr ? grown : old);
    require<FileError>(grown != nullptr, "{}: does not fit in memory; {} bytes have been read", path_, size);
    size += static_cast<int64_t>(read({grown + size, grown + capacity}));
  }
  char* const memory = bytes.get();
  return Tensor::wrap(memory, {size}, uint8, cpu, std::move(bytes));
}

Tensor file_contents(const std::filesystem::path& path) {
  InputFile file(path);
  if (!is_regular_file(path) || file.is_gzipped() || file_size(path) == 0) return file.read_up_to(INT64_MAX);
  const size_t size = file_size(path);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, open_for_reading(path).get(), 0);
  if (memory == MAP_FAILED) fail_with_errno<FileError>("{}: cannot be mapped", file.path());
  return Tensor::wrap(memory, {static_cast<int64_t>(size)}, uint8, cpu,
                      {memory, [size](void* start) { munmap(start, size); }});
}

}  // namespace paddle_dp::models
