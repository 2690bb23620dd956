#pragma once

#include <string>
#include <string_view>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

/// Does nothing for "", which stands for no logs. Throws `FileError`.
void create_log_folder(const std::string& path);

/// Opens a log for appending, after emptying it if `overwrite`. Throws `FileError`.
FileDescriptor open_log(const std::string& path, bool overwrite);

/// Writes all of `text` to a file, and returns whether it could.
bool write_all(int descriptor, std::string_view text);

}  // namespace paddle_dp::launcher
