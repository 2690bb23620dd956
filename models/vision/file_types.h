#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/base/file_descriptor.h"

// Tells images from other files. It also knows the formats that are not read, so that those can be refused by name.
namespace paddle_dp::models {

/// The format of the image that starts with these bytes, such as "JPEG", "PNG", "WebP" or "HEIC". Empty if there is
/// none.
std::string_view image_type_of(std::string_view bytes);

/// Whether a file's extension or its first bytes are those of an image in any format. A file that cannot be read may
/// be one too.
bool may_be_image(const std::filesystem::path& path);

/// The first `count` bytes of a newly opened file, or all if it has fewer. Throws `FileError` with `path`.
std::string read_start(const FileDescriptor& file, const std::filesystem::path& path, size_t count);

}  // namespace paddle_dp::models
