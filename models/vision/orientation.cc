#include <libexif/exif-data.h>

#include <algorithm>

#include "models/vision/decoders.h"

namespace paddle_dp::models {
namespace {

// From 1, which is upright, to 8.
int64_t exif_orientation(std::string_view exif) {
  if (exif.empty()) return 1;
  if (exif.starts_with(exif_header)) exif.remove_prefix(exif_header.size());
  const std::string block = std::string(exif_header).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // It would add and remove tags.
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(block.data()), block.size());

  // The second directory, which describes the thumbnail, may have another orientation.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format)) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_SHORT) return exif_get_short(entry->data, order);
  return entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order) : 1;
}

}  // namespace

Image turn_upright(Image stored, std::string_view exif) {
  const int64_t orientation = exif_orientation(exif);
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposes = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  // The upright pixel (y, x) is the stored one at `corner + y * down + x * across`.
  const int64_t channels = stored.channels;
  const int64_t row_size = stored.width * channels;
  const uint8_t* corner =
      &stored
           .pixels[(reverses_rows ? (stored.height - 1) * row_size : 0) + (reverses_columns ? row_size - channels : 0)];
  int64_t down = reverses_rows ? -row_size : row_size;
  int64_t across = reverses_columns ? -channels : channels;
  Image upright = Image::blank(stored.height, stored.width, channels);
  if (transposes) {
    std::swap(down, across);
    std::swap(upright.height, upright.width);
  }

  // Narrow strips keep the stored rows that a transposition crosses in the cache.
  constexpr int64_t strip = 64;
  for (int64_t left = 0; left < upright.width; left += strip) {
    const int64_t right = std::min(left + strip, upright.width);
    for (int64_t y = 0; y < upright.height; ++y) {
      uint8_t* out = &upright.pixels[(y * upright.width + left) * channels];
      for (int64_t x = left; x < right; ++x) {
        const uint8_t* pixel = corner + (y * down + x * across);
        *out++ = pixel[0];
        if (channels == 1) continue;
        *out++ = pixel[1];
        *out++ = pixel[2];
      }
    }
  }
  return upright;
}

}  // namespace paddle_dp::models
