// libjpeg and libpng are C, and report errors by `longjmp`. So a function that calls `setjmp` owns nothing itself.
#include "models/vision/image.h"

#include <fcntl.h>

#include <array>
#include <csetjmp>
#include <cstdio>

// jerror.h needs what jpeglib.h declares.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#include <png.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

// Turns four channels into three in place, by `mix(channel, fourth)`.
template <class Mix>
void fold_fourth_channel(Image& image, const Mix& mix) {
  uint8_t* const pixels = image.pixels.get();
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    const int fourth = pixels[4 * i + 3];
    for (int channel = 0; channel < 3; ++channel) pixels[3 * i + channel] = mix(pixels[4 * i + channel], fourth);
  }
  image.channels = 3;
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    // These warnings mean that pixels were made up. The others, such as of stray bytes, are harmless.
    errors_.emit_message = [](j_common_ptr jpeg, int /*level*/) {
      const int code = jpeg->err->msg_code;
      if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
        give_up(jpeg);
    };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      constexpr int most_scans = 500;
      if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > most_scans) ERREXIT(jpeg, JERR_BAD_SCAN_SCRIPT);
    };
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  void decode(std::FILE* file, Image& image) {
    if (setjmp(on_error_) != 0) fail("is a broken JPEG: {}", message_.data());
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_stdio_src(&jpeg_, file);
    jpeg_read_header(&jpeg_, TRUE);
    jpeg_calc_output_dimensions(&jpeg_);
    require(jpeg_.out_color_space != JCS_UNKNOWN, "is a JPEG of {} channels", jpeg_.num_components);
    image = Image::blank(jpeg_.output_height, jpeg_.output_width, jpeg_.output_components);
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = &image.pixels[jpeg_.output_scanline * image.width * image.channels];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    // CMYK is stored as Adobe does it, with 255 for no ink.
    if (image.channels == 4)
      fold_fourth_channel(image, [](int colour, int black) { return (colour * black + 127) / 255; });
  }

 private:
  static void give_up(j_common_ptr jpeg) {
    JpegDecoder& decoder = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, decoder.message_.data());
    std::longjmp(decoder.on_error_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

class PngDecoder {
 public:
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(std::FILE* file, Image& image) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("is a broken PNG: {}", message_);
    png_init_io(png_, file);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `Image` has the limit.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    const int type = png_get_color_type(png_, info_);
    const bool has_alpha = (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    const int colours = (type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1;
    image = Image::blank(png_get_image_height(png_, info_), png_get_image_width(png_, info_), has_alpha ? 4 : colours);
    png_set_expand(png_);
    png_set_scale_16(png_);
    if (has_alpha) png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    require(png_get_channels(png_, info_) == image.channels, "is a broken PNG: its transparency does not fit");
    for (int64_t row = 0; row < passes * image.height; ++row)
      png_read_row(png_, &image.pixels[row % image.height * image.width * image.channels], nullptr);
    if (has_alpha)
      fold_fourth_channel(image, [](int colour, int alpha) { return 255 - ((255 - colour) * alpha + 127) / 255; });
  }

 private:
  static void give_up(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  std::string message_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

Image Image::blank(int64_t height, int64_t width, int64_t channels) {
  require(height * width <= most_pixels, "is {} by {} pixels, and the limit is {} million", width, height,
          most_pixels / 1'000'000);
  return {height, width, channels, std::make_unique_for_overwrite<uint8_t[]>(height * width * channels)};
}

Image Image::read(const std::filesystem::path& path) try {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      fdopen(fcntl(open_for_reading(path).get(), F_DUPFD_CLOEXEC, 0), "rb"), std::fclose);
  if (!file) fail_with_errno<FileError>("{}: cannot be opened", path.string());
  const int first_byte = std::ungetc(std::getc(file.get()), file.get());
  require(first_byte != EOF, "is empty");
  require(first_byte == 0xFF || first_byte == 0x89, "is neither a JPEG nor a PNG image");
  Image image;
  first_byte == 0xFF ? JpegDecoder().decode(file.get(), image) : PngDecoder().decode(file.get(), image);
  return image;
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", path.string(), error.what());
}

}  // namespace paddle_dp::models
