#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace paddle_dp::models {

/// Rows of pixels, each grey or red, green and blue.
struct Image {
  static constexpr int64_t most_pixels = 128'000'000;

  /// Throws beyond `most_pixels`.
  static void require_within_limit(int64_t height, int64_t width);
  /// With pixels that are not yet set. Throws beyond `most_pixels`.
  static Image blank(int64_t height, int64_t width, int64_t channels);

  /// A JPEG, PNG or WebP file of any kind of colour, whatever its name, turned as its EXIF orientation says. What is
  /// transparent becomes white. Throws `FileError`.
  static Image read(const std::filesystem::path& path);

  int64_t height = 0, width = 0, channels = 0;
  std::unique_ptr<uint8_t[]> pixels;
};

/// The bytes of an image file, copied into memory, so that a later change to the file cannot affect them. Failures are
/// thrown as `FileError`.
class ImageFile {
 public:
  static constexpr int64_t most_bytes = int64_t{1} << 30;

  explicit ImageFile(const std::filesystem::path& path);

  /// As `Image::read`.
  Image decode() const;
  /// Throws for a damaged or oversized image as `decode` does, but for a JPEG takes less time.
  void check() const;
  /// A hash of the bytes.
  uint64_t digest() const;

 private:
  std::string path_, bytes_;
};

}  // namespace paddle_dp::models
