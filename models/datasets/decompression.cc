#include "models/datasets/decompression.h"

#include <archive.h>

#include <memory>
#include <vector>

#include <zlib.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

constexpr size_t compressed_block = 64 << 10;

// libarchive reads gzip too, but does not check its CRC, and so passes damaged data as good.
class GzipStream {
 public:
  GzipStream(ByteSource source, std::string path) : source_(std::move(source)), path_(std::move(path)) {
    constexpr int gzip_only = MAX_WBITS + 16;
    if (inflateInit2(&stream_, gzip_only) != Z_OK) throw std::bad_alloc();
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { inflateEnd(&stream_); }

  size_t read_some(std::span<char> buffer) {
    const auto room = static_cast<uInt>(std::min<size_t>(buffer.size(), 1 << 30));
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = room;
    while (stream_.avail_out == room && has_input()) {
      if (!in_member_ && *stream_.next_in == 0) {  // Block devices pad with zeros.
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      require<FileError>(status == Z_OK || status == Z_STREAM_END, "{}: its gzip stream is damaged: {}", path_,
                         stream_.msg != nullptr ? stream_.msg : zError(status));
      in_member_ = status == Z_OK;
      if (!in_member_) inflateReset(&stream_);
    }
    return room - stream_.avail_out;
  }

 private:
  bool has_input() {
    if (stream_.avail_in > 0) return true;
    stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
    stream_.avail_in = static_cast<uInt>(source_(block_));
    require<FileError>(stream_.avail_in > 0 || !in_member_, "{}: is cut off: its gzip stream ends early", path_);
    return stream_.avail_in > 0;
  }

  ByteSource source_;
  std::string path_;
  std::vector<char> block_ = std::vector<char>(compressed_block);
  z_stream stream_{};
  bool in_member_ = false;
};

class LibarchiveStream {
 public:
  LibarchiveStream(ByteSource source, std::string_view compression, std::string path)
      : source_(std::move(source)), compression_(compression), path_(std::move(path)) {
    if (!archive_) throw std::bad_alloc();
    archive_read_support_filter_zstd(archive_.get());
    archive_read_support_filter_bzip2(archive_.get());
    archive_read_support_filter_xz(archive_.get());
    archive_read_support_format_raw(archive_.get());
    archive_read_support_format_empty(archive_.get());
    check(archive_read_open(archive_.get(), this, nullptr, supply, nullptr) == ARCHIVE_OK);
    check(archive_filter_code(archive_.get(), 0) != ARCHIVE_FILTER_NONE);
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    check(status == ARCHIVE_OK || status == ARCHIVE_EOF);
    if (status == ARCHIVE_EOF) finish();
  }
  LibarchiveStream(const LibarchiveStream&) = delete;
  LibarchiveStream& operator=(const LibarchiveStream&) = delete;

  size_t read_some(std::span<char> buffer) {
    if (finished_) return 0;
    const la_ssize_t count = archive_read_data(archive_.get(), buffer.data(), buffer.size());
    check(count >= 0);
    if (count == 0) finish();
    return count;
  }

 private:
  // An exception must not pass through libarchive, so it is kept for `check`.
  static la_ssize_t supply(archive* /*reader*/, void* context, const void** bytes) {
    LibarchiveStream& self = *static_cast<LibarchiveStream*>(context);
    try {
      const auto count = static_cast<la_ssize_t>(self.source_(self.block_));
      *bytes = self.block_.data();
      self.supplied_ += count;
      return count;
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void check(bool succeeded) const {
    if (failure_) std::rethrow_exception(failure_);
    if (succeeded) return;
    const char* cause = archive_error_string(archive_.get());
    fail<FileError>("{}: its {} stream is cut off or damaged{}{}", path_, compression_, cause != nullptr ? ": " : "",
                    cause != nullptr ? cause : "");
  }

  // libarchive takes a later bzip2 stream whose header is damaged for the end of the file.
  void finish() {
    finished_ = true;
    check(archive_filter_bytes(archive_.get(), -1) == supplied_ && source_(block_) == 0);
  }

  ByteSource source_;
  std::string compression_, path_;
  std::vector<char> block_ = std::vector<char>(compressed_block);
  int64_t supplied_ = 0;
  bool finished_ = false;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

template <class Stream>
ByteSource source_of(std::shared_ptr<Stream> stream) {
  return [stream = std::move(stream)](std::span<char> buffer) {
    return fill_buffer(buffer, [&](std::span<char> rest) { return stream->read_some(rest); });
  };
}

}  // namespace

ByteSource decompressed(ByteSource source, std::string_view compression, const std::string& path) {
  if (compression == "gzip") return source_of(std::make_shared<GzipStream>(std::move(source), path));
  return source_of(std::make_shared<LibarchiveStream>(std::move(source), compression, path));
}

}  // namespace paddle_dp::models
