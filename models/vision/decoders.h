#pragma once

#include <string_view>

#include <paddle_dp/programs/vision/image.h>

// The formats behind `ImageFile`. Each function takes a whole file. A failure is thrown as `InvalidArgument`, with a
// message that reads on from the file's name.
namespace paddle_dp::models {

Image decode_jpeg(std::string_view file);
Image decode_png(std::string_view file);
/// Of an animation, the first frame.
Image decode_webp(std::string_view file);

/// Decodes all the compressed data, but makes only one pixel of each block of 64.
void check_jpeg(std::string_view file);

/// What precedes EXIF data in a JPEG file, and in some files of other formats.
inline constexpr std::string_view exif_header{"Exif\0\0", 6};

/// Rotates and mirrors a stored image as the orientation in `exif` says. Without a valid one it stays as it is, as in
/// browsers.
Image turn_upright(Image stored, std::string_view exif);

/// Turns four channels into three in place, by `mix(channel, fourth)`.
template <class Mix>
void fold_fourth_channel(Image& image, const Mix& mix) {
  uint8_t* const pixels = image.pixels.get();
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    const int fourth = pixels[4 * i + 3];
    for (int channel = 0; channel < 3; ++channel) pixels[3 * i + channel] = mix(pixels[4 * i + channel], fourth);
  }
  image.channels = 3;
}

inline void lay_over_white(Image& rgba) {
  fold_fourth_channel(rgba, [](int colour, int alpha) { return 255 - ((255 - colour) * alpha + 127) / 255; });
}

}  // namespace paddle_dp::models
