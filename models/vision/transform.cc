#include <cmath>

#include <paddle_dp/programs/vision/transform.h>

namespace paddle_dp::models {
namespace {

// A stretch of one axis of an image, in pixels.
struct Extent {
  double start, length;
};

// The pixels along one axis that make one resized pixel.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

double bicubic(double distance) {
  const double x = std::abs(distance);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

std::vector<Taps> taps_along(int64_t pixels, Extent extent, int64_t resized) {
  const double step = extent.length / static_cast<double>(resized);
  const double stretch = std::max(step, 1.0);
  std::vector<Taps> all(resized);
  for (int64_t i = 0; i < resized; ++i) {
    const double centre = extent.start + (static_cast<double>(i) + 0.5) * step;
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(std::llround(centre - 2 * stretch), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + 2 * stretch), pixels);
    taps.weights.resize(end - taps.first);
    double total = 0;
    for (int64_t pixel = taps.first; pixel < end; ++pixel)
      total += taps.weights[pixel - taps.first] =
          static_cast<float>(bicubic((static_cast<double>(pixel) + 0.5 - centre) / stretch));
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return all;
}

// Of the rows, then of the columns.
std::array<Extent, 2> choose_crop(const Image& image, const ImageFormat& format, bool at_random, Generator& rng) {
  const std::array whole{static_cast<double>(image.height), static_cast<double>(image.width)};
  const std::array wanted{static_cast<double>(format.height), static_cast<double>(format.width)};
  const double largest = std::min(whole[0] / wanted[0], whole[1] / wanted[1]);
  const double scale = largest * (at_random ? std::sqrt(0.5 + 0.5 * rng.uniform()) : format.centre_crop);
  const double stretch = at_random ? std::pow(4.0 / 3, rng.uniform() - 0.5) : 1;
  std::array<Extent, 2> crop{};
  for (const int axis : {0, 1}) {
    const double length = std::min(whole[axis], wanted[axis] * scale * (axis == 0 ? stretch : 1 / stretch));
    crop[axis] = {(whole[axis] - length) * (at_random ? rng.uniform() : 0.5), length};
  }
  return crop;
}

void store_pixel(std::array<float, 3> colour, int64_t channels, const ImageFormat& format, float* out) {
  if (channels == 1) colour.fill(colour[0]);
  if (channels == 3 && format.channels == 1) colour[0] = 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
  for (int64_t channel = 0; channel < format.channels; ++channel) {
    const float level = std::clamp(colour[channel], 0.0F, 255.0F) / 255;
    out[channel] = format.standardised ? (level - imagenet_mean[channel]) / imagenet_deviation[channel] : level;
  }
}

}  // namespace

void transform_image(const Image& image, const ImageFormat& format, const Augmentation& augmentation, Generator rng,
                     std::span<float> out) {
  const auto [rows, columns] = choose_crop(image, format, augmentation.crop, rng);
  const std::vector<Taps> down = taps_along(image.height, rows, format.height);
  std::vector<Taps> across = taps_along(image.width, columns, format.width);
  const int64_t left = across.front().first;
  std::vector<float> row((across.back().first + std::ssize(across.back().weights) - left) * image.channels);
  if (augmentation.flip && rng.below(2) == 1) std::ranges::reverse(across);

  float* next = out.data();
  for (const Taps& vertical : down) {
    std::ranges::fill(row, 0);
    const uint8_t* source = &image.pixels[(vertical.first * image.width + left) * image.channels];
    for (int64_t tap = 0; tap < std::ssize(vertical.weights); ++tap) {
      const float weight = vertical.weights[tap];
      const uint8_t* pixels = source + tap * image.width * image.channels;
      for (size_t i = 0; i < row.size(); ++i) row[i] += weight * static_cast<float>(pixels[i]);
    }
    for (const Taps& horizontal : across) {
      std::array<float, 3> colour{};
      const float* value = &row[(horizontal.first - left) * image.channels];
      for (const float weight : horizontal.weights) {
        for (int64_t channel = 0; channel < image.channels; ++channel) colour[channel] += weight * *value++;
      }
      store_pixel(colour, image.channels, format, next);
      next += format.channels;
    }
  }
}

}  // namespace paddle_dp::models
