#pragma once

#include <array>
#include <span>

#include <paddle_dp/programs/vision/image.h>
#include <paddle_dp/random.h>

namespace paddle_dp::models {

inline constexpr std::array<float, 3> imagenet_mean{0.485, 0.456, 0.406}, imagenet_deviation{0.229, 0.224, 0.225};

/// What a model takes.
struct ImageFormat {
  int64_t channels = 3, height = 224, width = 224;
  /// Whether pixels, from 0 to 1, are standardised as for ImageNet. It needs three channels.
  bool standardised = false;
  /// Outside training, the share of the image's shorter side that is kept.
  double centre_crop = 1;
};

struct Augmentation {
  /// Takes from half to all of the largest area that fits, anywhere, stretched by up to 4 to 3.
  bool crop = false;
  /// Mirrors half of the images.
  bool flip = false;
};

/// Crops, resizes with an antialiased bicubic filter, and fills `out`, which is [height, width, channels].
void transform_image(const Image& image, const ImageFormat& format, const Augmentation& augmentation, Generator rng,
                     std::span<float> out);

}  // namespace paddle_dp::models
