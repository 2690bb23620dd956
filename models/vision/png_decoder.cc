// libpng is C, and reports errors by `longjmp`. So a function that calls `setjmp` owns nothing itself.
#include <png.h>

#include "models/vision/decoders.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : unread_(file) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(Image& image) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("is a broken PNG: {}", message_);
    png_set_read_fn(png_, this, supply);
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
    if (has_alpha) lay_over_white(image);
  }

 private:
  static void supply(png_structp png, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut off");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(out), count));
  }

  static void give_up(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  std::string_view unread_;
  std::string message_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

// The chunk may follow the pixels. libpng would then report it only if the whole rest of the file is sound.
std::string_view png_exif(std::string_view file) {
  constexpr size_t signature = 8, field = 4;  // A chunk is its length, its type, its data and a checksum.
  for (size_t at = signature; at + 3 * field <= file.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    const std::string_view type = file.substr(at + field, field);
    if (type == "eXIf") return file.substr(at + 2 * field, length);
    if (type == "IEND") break;
    at += 3 * field + length;
  }
  return {};
}

}  // namespace

Image decode_png(std::string_view file) {
  Image image;
  PngDecoder(file).decode(image);
  return turn_upright(std::move(image), png_exif(file));
}

}  // namespace paddle_dp::models
