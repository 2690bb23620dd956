#pragma once

#include <string>

#include "runtime/base/file.h"

namespace paddle_dp::launcher {

/// Does nothing for "", which stands for no logs. Throws `FileError`.
void create_log_folder(const std::string& path);

/// Opens a log for appending, after emptying it if `overwrite`. Throws `FileError`.
FileDescriptor open_log(const std::string& path, bool overwrite);

}  // namespace paddle_dp::launcher
