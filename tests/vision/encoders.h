#pragma once

#include <jpeglib.h>
#include <png.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include <zlib.h>

namespace paddle_dp::test {

inline std::string jpeg_of(J_COLOR_SPACE space, unsigned width, unsigned height, std::vector<uint8_t> pixels) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = width;
  jpeg.image_height = height;
  jpeg.input_components = static_cast<int>(pixels.size() / width / height);
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < height) {
    JSAMPROW row = &pixels[pixels.size() / height * jpeg.next_scanline];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

/// A square of one colour.
inline std::string jpeg_of(J_COLOR_SPACE space, const std::vector<uint8_t>& colour, unsigned side = 16) {
  std::vector<uint8_t> pixels;
  for (unsigned i = 0; i < side * side; ++i) pixels.insert(pixels.end(), colour.begin(), colour.end());
  return jpeg_of(space, side, side, pixels);
}

/// `format` is one of libpng's `PNG_FORMAT_*`, and a palette has two entries.
inline std::string png_of(unsigned format, unsigned width, const std::vector<uint8_t>& pixels,
                          const std::vector<uint8_t>& palette = {}, unsigned height = 1) {
  png_image image{
      .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = format, .colormap_entries = 2};
  std::string file(pixels.size() + 1024, '\0');
  size_t size = file.size();
  png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, palette.data());
  return file.substr(0, size);
}

inline std::string webp_of(int width, const std::vector<uint8_t>& rgba, bool lossless = true) {
  const int height = static_cast<int>(rgba.size()) / 4 / width;
  uint8_t* bytes = nullptr;
  const size_t size = lossless ? WebPEncodeLosslessRGBA(rgba.data(), width, height, 4 * width, &bytes)
                               : WebPEncodeRGBA(rgba.data(), width, height, 4 * width, 100, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

inline std::string big_endian(size_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> 8 * bytes);
  return text;
}

/// EXIF data with nothing but an orientation, in either byte order.
inline std::string exif_of(int orientation, bool little_endian = false) {
  std::string exif = little_endian ? "II" : "MM";
  // The TIFF mark, the directory's offset and its number of entries; tag, type, count and value; no further directory.
  for (const auto& [number, bytes] : std::vector<std::pair<int, int>>{
           {42, 2}, {8, 4}, {1, 2}, {0x112, 2}, {3, 2}, {1, 4}, {orientation, 2}, {0, 2}, {0, 4}}) {
    const std::string field = big_endian(number, bytes);
    exif += little_endian ? std::string(field.rbegin(), field.rend()) : field;
  }
  return exif;
}

inline std::string jpeg_with_app1(std::string jpeg, const std::string& contents) {
  return jpeg.insert(2, "\xFF\xE1" + big_endian(contents.size() + 2, 2) + contents);
}

/// `before` is the type of the chunk that is to follow the new one.
inline std::string png_with_exif(std::string png, const std::string& exif, const char* before) {
  const std::string chunk = "eXIf" + exif;
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
  return png.insert(png.find(before) - 4, big_endian(exif.size(), 4) + chunk + big_endian(checksum, 4));
}

inline std::string webp_with_exif(const std::string& webp, const std::string& exif) {
  const WebPData image{reinterpret_cast<const uint8_t*>(webp.data()), webp.size()};
  const WebPData chunk{reinterpret_cast<const uint8_t*>(exif.data()), exif.size()};
  WebPMux* mux = WebPMuxCreate(&image, 0);
  WebPMuxSetChunk(mux, "EXIF", &chunk, 0);
  WebPData assembled{};
  WebPMuxAssemble(mux, &assembled);
  std::string file(assembled.bytes, assembled.bytes + assembled.size);
  WebPDataClear(&assembled);
  WebPMuxDelete(mux);
  return file;
}

}  // namespace paddle_dp::test
