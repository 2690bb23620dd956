#include "runtime/core/stored_file.h"

#include <sys/stat.h>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {

Checksum::Checksum() : state_(XXH3_createState(), XXH3_freeState) { XXH3_64bits_reset(state_.get()); }
void Checksum::add(std::string_view bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }
uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

StoredFileWriter::StoredFileWriter(const std::filesystem::path& path, const std::optional<EncryptionKey>& key)
    : file_(path) {
  if (key) file_.write(cipher_.emplace(*key).header());
}

void StoredFileWriter::write(std::string_view bytes) {
  checksum_.add(bytes);
  if (!cipher_) return file_.write(bytes);
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, Cipher::chunk_bytes - chunk_.size());
    chunk_ += piece;
    bytes.remove_prefix(piece.size());
    if (chunk_.size() == Cipher::chunk_bytes) write_chunk();
  }
}

void StoredFileWriter::write_chunk() {
  cipher_->seal(chunk_);
  file_.write(chunk_);
  chunk_.clear();
}

uint64_t StoredFileWriter::commit() {
  if (cipher_) write_chunk();  // Only the last chunk is short, so a file cannot be cut unnoticed.
  file_.commit();
  return checksum_.value();
}

StoredFileReader::StoredFileReader(const std::filesystem::path& path, const std::optional<EncryptionKey>& key)
    : path_(path), file_(open_for_reading(path)) {
  std::error_code error;
  size_ = stored_size_ = bytes_left_ = stored_bytes_left_ = static_cast<int64_t>(file_size(path, error));
  require<FileError>(!error, "{}: is not a regular file", path_);
  std::string header(Cipher::header_bytes, '\0');
  if (pread(file_.get(), header.data(), header.size(), 0) < 0) fail_with_errno<FileError>("{}: cannot be read", path_);
  if (!header.starts_with(Cipher::magic)) return;
  read_stored(header.data(), Cipher::header_bytes);
  cipher_.emplace(key, header, path_);
  const int64_t chunks = stored_bytes_left_ / (Cipher::chunk_bytes + Cipher::tag_bytes) + 1;
  size_ = bytes_left_ = stored_bytes_left_ - chunks * Cipher::tag_bytes;
  read_chunk();
}

StoredFileReader::StoredFileReader(std::string name, std::string_view contents)
    : path_(std::move(name)), unread_(contents), size_(std::ssize(contents)), bytes_left_(size_) {}

void StoredFileReader::read_stored(char* destination, int64_t bytes) {
  if (!file_) return unread_.remove_prefix(unread_.copy(destination, bytes));
  stored_bytes_left_ -= bytes;
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::read(file_.get(), destination + done, bytes - done);
    if (count < 0 && errno != EINTR) fail_with_errno<FileError>("{}: cannot be read", path_);
    require<FileError>(count != 0, "{}: is cut off", path_);
    done += std::max<ssize_t>(count, 0);
  }
}

void StoredFileReader::read_chunk() {
  chunk_.resize(std::min(stored_bytes_left_, Cipher::chunk_bytes + Cipher::tag_bytes));
  read_stored(chunk_.data(), std::ssize(chunk_));
  require<FileError>(cipher_->open(chunk_), "{}: has been altered or damaged since it was encrypted", path_);
  used_of_chunk_ = 0;
}

void StoredFileReader::read(void* destination, int64_t bytes) {
  require<FileError>(bytes <= bytes_left_, "{}: is cut off", path_);
  bytes_left_ -= bytes;
  auto* first = static_cast<char*>(destination);
  if (!cipher_) read_stored(first, bytes);
  for (int64_t done = 0; cipher_ && done < bytes;) {
    const auto count = static_cast<int64_t>(chunk_.copy(first + done, bytes - done, used_of_chunk_));
    done += count;
    used_of_chunk_ += count;
    if (used_of_chunk_ == Cipher::chunk_bytes) read_chunk();
  }
  checksum_.add({first, static_cast<size_t>(bytes)});
}

void StoredFileReader::seek(int64_t target) {
  require<FileError>(target <= size_, "{}: is cut off", path_);
  const int64_t chunk = target / Cipher::chunk_bytes;
  if (!cipher_ || chunk != position() / Cipher::chunk_bytes) {
    const int64_t stored = cipher_ ? Cipher::header_bytes + chunk * (Cipher::chunk_bytes + Cipher::tag_bytes) : target;
    if (lseek(file_.get(), stored, SEEK_SET) < 0) fail_with_errno<FileError>("{}: cannot be read", path_);
    stored_bytes_left_ = stored_size_ - stored;
    if (cipher_) cipher_->go_to(chunk), read_chunk();
  }
  used_of_chunk_ = target % Cipher::chunk_bytes;
  bytes_left_ = size_ - target;
}

int64_t StoredFileReader::modification_time() const {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0) fail_with_errno<FileError>("{}: cannot be read", path_);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace paddle_dp
