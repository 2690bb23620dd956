#include "launcher/supervisor/log_files.h"

#include <fcntl.h>

#include <filesystem>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {

void create_log_folder(const std::string& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  require<FileError>(!error, "{}: cannot create the log folder; --log_dir names another: {}", path, error.message());
}

FileDescriptor open_log(const std::string& path, bool overwrite) {
  FileDescriptor log(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (overwrite ? O_TRUNC : 0), 0666));
  if (!log) fail_with_errno<FileError>("{}: cannot write this log; --log_dir names another folder", path);
  return log;
}

}  // namespace paddle_dp::launcher
