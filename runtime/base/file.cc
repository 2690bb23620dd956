#include "runtime/base/file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <random>

#include "runtime/base/check.h"
#include "runtime/base/restart_memory.h"

namespace paddle_dp {
namespace {

constexpr std::string_view draft_suffix = ".partial";

bool is_draft_of(const std::filesystem::path& candidate, const std::filesystem::path& path) {
  const std::string number = candidate.stem().extension();
  return candidate.extension() == draft_suffix && candidate.stem().stem() == path.filename() && number.size() > 1 &&
         number.find_first_not_of("0123456789", 1) == std::string::npos;
}

// A writer holds a lock on its draft for as long as it lives.
void delete_abandoned_drafts(const std::filesystem::path& path) {
  std::error_code unreadable;
  for (const std::filesystem::path& other : std::filesystem::directory_iterator(path.parent_path(), unreadable)) {
    if (!is_draft_of(other, path)) continue;
    const FileDescriptor draft(open(other.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (draft && (flock(draft.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)) unlink(other.c_str());
  }
}

// Only root can give a file away. If even the group cannot be kept, the new one does not get the old one's rights.
void copy_permissions(const std::filesystem::path& from, const struct stat& old, int to) {
  const bool has_same_group =
      fchown(to, old.st_uid, old.st_gid) == 0 || fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string entries(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), access_list, entries.data(), entries.size());
  size > 0 ? fsetxattr(to, access_list, entries.data(), size, 0) : fremovexattr(to, access_list);
  fchmod(to, old.st_mode & (has_same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

FileDescriptor open_for_reading(const std::filesystem::path& path) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_with_errno<FileError>("{}: cannot be opened", path.string());
  require<FileError>(!std::filesystem::is_directory(path), "{}: is a folder, not a file", path.string());
  return file;
}

std::string read_small_file(const std::filesystem::path& path) {
  constexpr size_t most_bytes = 256 << 20;
  const FileDescriptor file = open_for_reading(path);
  std::string contents, block(1 << 16, '\0');
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) {
    if (count < 0) fail_with_errno<FileError>("{}: cannot be read", path.string());
    contents.append(block, 0, count);
    require<FileError>(contents.size() <= most_bytes, "{}: is larger than the limit of {} MiB", path.string(),
                       most_bytes >> 20U);
  }
  return contents;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

std::filesystem::path resolved(std::filesystem::path path) {
  constexpr int most_links = 40;  // As in Linux.
  std::error_code error;
  for (int links = 0; links < most_links && is_symlink(path, error); ++links)
    path = path.parent_path() / read_symlink(path);
  const std::filesystem::path real = weakly_canonical(absolute(path), error);
  require<FileError>(!error, "{}: cannot be reached: {}", path.string(), error.message());
  return real.has_filename() ? real : real.parent_path();
}

ReplacingFile::ReplacingFile(const std::filesystem::path& path) : path_(path) {
  const auto require_written = [&](bool holds) {
    if (!holds) fail_with_errno<FileError>("{}: cannot be written", path.string());
  };
  struct stat old {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if ((replaces && !S_ISREG(old.st_mode)) || !path.has_filename()) {
    file_ = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    require_written(static_cast<bool>(file_));
    return;
  }
  require_written(!replaces || access(path.c_str(), W_OK) == 0);  // Renaming would ignore that it is read-only.
  path_ = resolved(path);                                         // A link keeps pointing at the new contents.
  delete_abandoned_drafts(path_);
  const std::string draft = fmt::format("{}.{}{}", path_.string(), std::random_device()(), draft_suffix);
  file_ = FileDescriptor(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE));
  require_written(static_cast<bool>(file_));
  draft_ = draft;
  flock(file_.get(), LOCK_EX);
  if (replaces) copy_permissions(path_, old, file_.get());
}

ReplacingFile::~ReplacingFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void ReplacingFile::write(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) fail_with_errno<FileError>("{}: cannot be written", path_.string());
}

void ReplacingFile::commit() {
  if (draft_.empty()) return;
  const bool is_synced = fsync(file_.get()) == 0;
  if (is_synced) await_lease();
  if (!is_synced || rename(draft_.c_str(), path_.c_str()) != 0) {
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
