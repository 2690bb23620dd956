#include <webp/demux.h>

#include <algorithm>

#include "models/vision/decoders.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// The result points into the file.
std::string_view webp_exif(const WebPDemuxer* chunks) {
  WebPChunkIterator chunk{};
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &chunk) == 0) return {};
  const std::string_view exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  WebPDemuxReleaseChunkIterator(&chunk);
  return exif;
}

}  // namespace

// libwebp's decoder of animations takes a still image as an animation of one frame.
Image decode_webp(std::string_view file) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0, height = 0;
  require(WebPGetInfo(data.bytes, data.size, &width, &height) != 0, "is a broken WebP: its header is damaged");
  Image::require_within_limit(height, width);
  std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                       WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0, "is a broken WebP: it is cut off or damaged");
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  require(WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) != 0, "is a broken WebP: its pixels are damaged");

  Image image = Image::blank(canvas.canvas_height, canvas.canvas_width, 4);
  std::copy_n(rgba, image.height * image.width * image.channels, image.pixels.get());
  const std::string_view exif = webp_exif(WebPAnimDecoderGetDemuxer(decoder.get()));
  decoder.reset();
  lay_over_white(image);
  return turn_upright(std::move(image), exif);
}

}  // namespace paddle_dp::models
