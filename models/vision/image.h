#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

namespace paddle_dp::models {

/// Rows of pixels, each grey or red, green and blue.
struct Image {
  static constexpr int64_t most_pixels = 128'000'000;

  /// With pixels that are not yet set. Throws beyond `most_pixels`.
  static Image blank(int64_t height, int64_t width, int64_t channels);

  /// A JPEG or PNG file of any kind of colour, whatever its name. What is transparent becomes white.
  /// Throws `FileError`.
  static Image read(const std::filesystem::path& path);

  int64_t height = 0, width = 0, channels = 0;
  std::unique_ptr<uint8_t[]> pixels;
};

}  // namespace paddle_dp::models
