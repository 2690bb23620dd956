#pragma once

#include <jpeglib.h>
#include <png.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace paddle_dp::test {

/// A square of one colour.
inline std::string jpeg_of(J_COLOR_SPACE space, const std::vector<uint8_t>& colour, unsigned side = 16) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = jpeg.image_height = side;
  jpeg.input_components = static_cast<int>(colour.size());
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> row;
  for (unsigned i = 0; i < side; ++i) row.insert(row.end(), colour.begin(), colour.end());
  for (JSAMPROW start = row.data(); jpeg.next_scanline < side;) jpeg_write_scanlines(&jpeg, &start, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

/// One row of pixels. `format` is one of libpng's `PNG_FORMAT_*`, and a palette has two entries.
inline std::string png_of(unsigned format, unsigned width, const std::vector<uint8_t>& pixels,
                          const std::vector<uint8_t>& palette = {}) {
  png_image image{.version = PNG_IMAGE_VERSION, .width = width, .height = 1, .format = format, .colormap_entries = 2};
  std::string file(pixels.size() + 1024, '\0');
  size_t size = file.size();
  png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, palette.data());
  return file.substr(0, size);
}

}  // namespace paddle_dp::test
