#include "runtime/base/file.h"

#include <fcntl.h>

#include "runtime/base/check.h"

namespace paddle_dp {

FileDescriptor open_for_reading(const std::filesystem::path& path) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_with_errno<FileError>("{}: cannot be opened", path.string());
  require<FileError>(!std::filesystem::is_directory(path), "{}: is a folder, not a file", path.string());
  return file;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

ReplacingFile::ReplacingFile(const std::filesystem::path& path) : path_(path) {
  std::error_code missing;
  const std::filesystem::file_status status = std::filesystem::status(path, missing);
  if (is_regular_file(status)) path_ = canonical(path);  // A link keeps pointing at the new contents.
  if (is_regular_file(status) || !exists(status)) draft_ = fmt::format("{}.{}.partial", path_.string(), gettid());
  constexpr mode_t readable_and_writable = 0666;
  file_ = FileDescriptor(
      open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, readable_and_writable));
  if (!file_) fail_with_errno<FileError>("{}: cannot be written", path.string());
}

ReplacingFile::~ReplacingFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void ReplacingFile::write(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) fail_with_errno<FileError>("{}: cannot be written", path_.string());
}

void ReplacingFile::commit() {
  if (draft_.empty()) return;
  if (fsync(file_.get()) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) {
    fail_with_errno<FileError>("{}: cannot be written", path_.string());
  }
  draft_.clear();
}

void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  ReplacingFile file(path);
  file.write(bytes);
  file.commit();
}

void check_writable(const std::filesystem::path& path) {
  if (!path.empty() && !is_fifo(path)) ReplacingFile{path};
}

void sync_folder(const std::filesystem::path& folder) {
  const FileDescriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some network file systems, whose renames are durable anyway, answer EINVAL.
  if (!handle || (fsync(handle.get()) != 0 && errno != EINVAL))
    fail_with_errno<FileError>("{}: cannot be synced", folder.string());
}

}  // namespace paddle_dp
