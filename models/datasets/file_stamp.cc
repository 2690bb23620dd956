#include <sys/stat.h>

#include <paddle_dp/programs/datasets/file_stamp.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

FileStamp::FileStamp(std::filesystem::path path) : path_(std::move(path)) {
  struct stat now {};
  if (stat(path_.c_str(), &now) != 0) now = {};  // Whoever opens the file reports why it cannot be read.
  status_ = std::make_shared<struct stat>(now);
}

std::optional<int64_t> FileStamp::size() const {
  return S_ISREG(status_->st_mode) ? std::optional<int64_t>(status_->st_size) : std::nullopt;
}

void FileStamp::require_unchanged() const {
  if (!size()) return;
  const auto require_same = [&](bool same, const char* change) {
    require<FileError>(same, "{}: has changed during the run: it {}. Train on a copy that nothing writes to",
                       path_.native(), change);
  };
  struct stat now {};
  if (stat(path_.c_str(), &now) != 0) {
    require_same(errno != ENOENT && errno != ESTALE, "was moved or removed");
    fail_with_errno<FileError>("{}: cannot be read", path_.native());
  }
  require_same(now.st_ino == status_->st_ino, "was replaced");
  require_same(now.st_size >= status_->st_size, "has become shorter");
  require_same(now.st_size <= status_->st_size, "has grown");
  require_same(now.st_mtim.tv_sec == status_->st_mtim.tv_sec && now.st_mtim.tv_nsec == status_->st_mtim.tv_nsec,
               "was written to");
}

}  // namespace paddle_dp::models
