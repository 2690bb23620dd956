// libjpeg is C, and reports errors by `longjmp`. So a function that calls `setjmp` owns nothing itself.
#include <array>
#include <csetjmp>
#include <cstdio>

// jerror.h needs what jpeglib.h declares.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "models/vision/decoders.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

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

  // Sets `image` to the pixels as they are stored, with each side divided by `shrink`, and `exif` to the EXIF data.
  void decode(std::string_view file, int shrink, Image& image, std::string& exif) {
    if (setjmp(on_error_) != 0) fail("is a broken JPEG: {}", message_.data());
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    Image::require_within_limit(jpeg_.image_height, jpeg_.image_width);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr && exif.empty(); marker = marker->next) {
      const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (contents.starts_with(exif_header)) exif = contents;
    }
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = shrink;
    jpeg_calc_output_dimensions(&jpeg_);
    require(jpeg_.out_color_space != JCS_UNKNOWN, "is a JPEG of {} channels", jpeg_.num_components);
    image = Image::blank(jpeg_.output_height, jpeg_.output_width, jpeg_.output_components);
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = &image.pixels[jpeg_.output_scanline * image.width * image.channels];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_decompress(&jpeg_);  // An unfinished copy may end in zeros, which decode but lack the end marker.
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

}  // namespace

Image decode_jpeg(std::string_view file) {
  Image image;
  std::string exif;
  JpegDecoder().decode(file, 1, image, exif);
  return turn_upright(std::move(image), exif);
}

void check_jpeg(std::string_view file) {
  Image thumbnail;
  std::string exif;
  JpegDecoder().decode(file, DCTSIZE, thumbnail, exif);
}

}  // namespace paddle_dp::models
