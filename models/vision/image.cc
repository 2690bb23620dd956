#include <sys/stat.h>

#include <paddle_dp/programs/vision/image.h>
#include <xxhash.h>

#include "models/vision/decoders.h"
#include "models/vision/file_types.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {

void Image::require_within_limit(int64_t height, int64_t width) {
  require(height * width <= most_pixels, "is {} by {} pixels, and the limit is {} million", width, height,
          most_pixels / 1'000'000);
}

Image Image::blank(int64_t height, int64_t width, int64_t channels) {
  require_within_limit(height, width);
  return {height, width, channels, std::make_unique_for_overwrite<uint8_t[]>(height * width * channels)};
}

Image Image::read(const std::filesystem::path& path) { return ImageFile(path).decode(); }

ImageFile::ImageFile(const std::filesystem::path& path) : path_(path) {
  const FileDescriptor file = open_for_reading(path);
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_with_errno<FileError>("{}: cannot be read", path_);
  require<FileError>(status.st_size <= most_bytes, "{}: has {} bytes, and the limit for an image is 1 GiB", path_,
                     status.st_size);
  bytes_ = read_start(file, path, status.st_size);
}

Image ImageFile::decode() const try {
  const std::string_view type = image_type_of(bytes_);
  if (type == "JPEG") return decode_jpeg(bytes_);
  if (type == "PNG") return decode_png(bytes_);
  if (type == "WebP") return decode_webp(bytes_);
  require(!bytes_.empty(), "is empty");
  require(!type.empty(), "is not a JPEG, PNG or WebP image");
  fail("is in the {} format, which is not read; convert it to JPEG, PNG or WebP", type);
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", path_, error.what());
}

void ImageFile::check() const try {
  if (image_type_of(bytes_) == "JPEG") return check_jpeg(bytes_);
  decode();
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", path_, error.what());
}

uint64_t ImageFile::digest() const { return XXH3_64bits(bytes_.data(), bytes_.size()); }

}  // namespace paddle_dp::models
