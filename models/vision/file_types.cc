#include "models/vision/file_types.h"

#include <algorithm>
#include <array>

#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

using namespace std::string_view_literals;

struct ImageSignature {
  std::string_view type;
  /// A question mark stands for any byte.
  std::string_view bytes;
  size_t offset = 0;
};

// The first match counts. Most cameras' raw files, such as CR2, NEF, ARW and DNG, are TIFF files.
constexpr auto image_signatures = std::to_array<ImageSignature>({
    {"JPEG", "\xFF\xD8"},
    {"PNG", "\x89PNG"},
    {"WebP", "RIFF????WEBP"},
    {"HEIC", "ftyphei", 4},
    {"HEIC", "ftyphev", 4},
    {"HEIF", "ftypmif1", 4},
    {"HEIF", "ftypmsf1", 4},
    {"AVIF", "ftypavi", 4},
    {"camera RAW", "ftypcrx ", 4},
    {"camera RAW", "FUJIFILMCCD"},
    {"camera RAW", "IIRO"},
    {"camera RAW", "IIU\0"sv},
    {"TIFF or camera RAW", "II*\0"sv},
    {"TIFF or camera RAW", "MM\0*"sv},
    {"TIFF", "II+\0"sv},
    {"TIFF", "MM\0+"sv},
    {"BMP", "BM????\0\0\0\0"sv},
    {"GIF", "GIF8?a"},
    {"JPEG XL", "\xFF\x0A"},
    {"JPEG XL", "JXL \r\n\x87\n", 4},
    {"JPEG 2000", "jP  \r\n\x87\n", 4},
    {"JPEG 2000", "\xFF\x4F\xFF\x51"},
    {"Photoshop", "8BPS"},
    {"OpenEXR", "v/1\x01"},
    {"QOI", "qoif"},
    {"DICOM", "DICM", 128},
});

bool has_image_extension(const std::filesystem::path& path) {
  static constexpr auto extensions = std::to_array<std::string_view>(
      {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif", ".avif", ".tif",
       ".tiff", ".bmp",  ".gif", ".jxl",  ".jp2", ".j2k",  ".jxr",  ".psd",  ".exr", ".qoi",  ".pbm",
       ".pgm",  ".ppm",  ".pnm", ".dcm",  ".tga", ".pcx",  ".ico",  ".dds",  ".svg", ".raw",  ".dng",
       ".cr2",  ".cr3",  ".crw", ".nef",  ".arw", ".orf",  ".rw2",  ".raf",  ".pef", ".srw",  ".x3f"});
  std::string extension = path.extension();
  if (extension == ".gz" || extension == ".zst" || extension == ".bz2" || extension == ".xz")
    extension = path.stem().extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::find(extensions, extension) != extensions.end();
}

}  // namespace

std::string_view image_type_of(std::string_view bytes) {
  for (const auto& [type, signature, offset] : image_signatures) {
    if (std::ranges::equal(signature, bytes.substr(std::min(offset, bytes.size()), signature.size()),
                           [](char expected, char found) { return expected == '?' || expected == found; }))
      return type;
  }
  return {};
}

bool may_be_image(const std::filesystem::path& path) try {
  constexpr size_t room_for_signatures = 256;
  return has_image_extension(path) ||
         !image_type_of(read_start(open_for_reading(path), path, room_for_signatures)).empty();
} catch (const FileError&) {
  return true;
}

std::string read_start(const FileDescriptor& file, const std::filesystem::path& path, size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < bytes.size();) {
    const ssize_t got = ::read(file.get(), &bytes[filled], bytes.size() - filled);
    if (got < 0 && errno != EINTR) fail_with_errno<FileError>("{}: cannot be read", path.string());
    if (got == 0) bytes.resize(filled);
    filled += std::max<ssize_t>(got, 0);
  }
  return bytes;
}

}  // namespace paddle_dp::models
