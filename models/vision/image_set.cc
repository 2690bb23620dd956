#include "models/vision/image_set.h"

#include <atomic>
#include <future>

namespace paddle_dp::models {

ImageSet ImageSet::of(const Tensor& grey_images, const Tensor& labels) {
  return {grey_images.size(0), [grey_images, labels](int64_t index) {
            Image image = Image::blank(grey_images.size(1), grey_images.size(2), 1);
            std::ranges::copy(grey_images.slice(0, index, 1).values<uint8_t>(), image.pixels.get());
            return Sample{std::move(image), labels ? labels.values<uint8_t>()[index] : 0};
          }};
}

ImageSet ImageSet::of(std::vector<std::string> files, std::vector<int64_t> labels) {
  const int64_t size = std::ssize(files);
  labels.resize(size);
  return {size,
          [files = std::move(files), labels = std::move(labels)](int64_t index) {
            return Sample{Image::read(files[index]), labels[index]};
          },
          true};
}

NamedTensors ImageDataset::load(const LoadRequest& request) const {
  const int64_t count = std::ssize(request.ids);
  const Tensor images = Tensor::empty({count, format_.height, format_.width, format_.channels});
  const Tensor labels = Tensor::empty({count}, int64);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t i = next++; i < count; i = next++) {
      const ImageSet::Sample sample = images_.read(request.ids[i]);
      transform_image(sample.image, format_, augmentation_, request.rng.fork(request.ids[i]),
                      images.slice(0, i, 1).values<float>());
      labels.data<int64_t>()[i] = sample.label;
    }
  };
  std::vector<std::future<void>> helpers;
  for (int64_t thread = 1; thread < std::min<int64_t>(threads_, count); ++thread)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return {{"images", images.permute({0, 3, 1, 2})}, {"labels", labels}};
}

}  // namespace paddle_dp::models
