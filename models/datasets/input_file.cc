#include "models/datasets/input_file.h"

#include <memory>

#include "models/datasets/decompression.h"
#include "models/datasets/signatures.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

ByteSource stored_bytes(const FileStamp& stamp) {
  stamp.require_unchanged();
  return [stamp, file = std::make_shared<FileDescriptor>(open_for_reading(stamp.path()))](std::span<char> buffer) {
    const size_t filled = fill_buffer(buffer, [&](std::span<char> rest) {
      const ssize_t count = TEMP_FAILURE_RETRY(read(file->get(), rest.data(), rest.size()));
      if (count < 0) fail_with_errno<FileError>("{}: cannot be read", stamp.path().native());
      return static_cast<size_t>(count);
    });
    stamp.require_unchanged();
    return filled;
  };
}

// Returns the first bytes of `source`, which will give them again. A pipe could not be rewound.
std::string peek_signature(ByteSource& source) {
  std::string start(signature_bytes, '\0');
  start.resize(source(start));
  source = [unread = std::make_shared<std::string>(start), rest = std::move(source)](std::span<char> buffer) {
    const size_t count = unread->copy(buffer.data(), buffer.size());
    unread->erase(0, count);
    return count == buffer.size() ? count : count + rest(buffer.subspan(count));
  };
  return start;
}

}  // namespace

InputFile::InputFile(const FileStamp& stamp) : InputFile(stamp.path(), stored_bytes(stamp)) {}

InputFile::InputFile(std::string name, ByteSource stored) : path_(std::move(name)), source_(std::move(stored)) {
  constexpr int most_layers = 4;  // A web server may compress a compressed file again.
  std::string start = peek_signature(source_);
  for (int layers = 0; !compression_of(start).empty(); ++layers) {
    require<FileError>(layers < most_layers, "{}: is compressed more than {} times over", path_, most_layers);
    source_ = decompressed(std::move(source_), compression_of(start), path_);
    is_compressed_ = true;
    start = peek_signature(source_);
  }
  refuse_unread_formats(start, path_);
}

Tensor InputFile::read_up_to(int64_t limit) { return bytes_up_to(limit, source_, path_); }

Tensor bytes_up_to(int64_t limit, const ByteSource& source, const std::string& path) {
  // `realloc` moves large blocks by remapping their pages, so growing needs no second copy.
  std::unique_ptr<char, void (*)(void*)> bytes(nullptr, std::free);
  int64_t size = 0;
  for (int64_t capacity = 0; size == capacity && size < limit;) {
    capacity = std::min(limit, std::max<int64_t>(2 * capacity, 1 << 20));
    char* const old = bytes.release();
    auto* const grown = static_cast<char*>(std::realloc(old, capacity));
    bytes.reset(grown != nullptr ? grown : old);
    require<FileError>(grown != nullptr, "{}: does not fit in memory; {} bytes have been read", path, size);
    size += static_cast<int64_t>(source({grown + size, grown + capacity}));
  }
  char* const memory = bytes.get();
  return Tensor::wrap(memory, {size}, uint8, cpu, std::move(bytes));
}

}  // namespace paddle_dp::models
