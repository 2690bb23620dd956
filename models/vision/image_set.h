#pragma once

#include <paddle_dp/data.h>

#include "models/datasets/idx.h"
#include "models/vision/transform.h"

namespace paddle_dp::models {

/// Images as they are stored, which any thread may read.
struct ImageSet {
  struct Sample {
    Image image;
    int64_t label = 0;
  };

  static ImageSet of(const IdxImages& images) { return of(images.images(), images.labels()); }
  /// From uint8 [images, height, width] and, if there are labels, uint8 [images].
  static ImageSet of(const Tensor& grey_images, const Tensor& labels = {});
  /// `labels` has one for each file, or is empty.
  static ImageSet of(std::vector<std::string> files, std::vector<int64_t> labels = {});

  int64_t size = 0;
  std::function<Sample(int64_t index)> read;
  /// Whether reading is slow enough to be worth threads.
  bool is_encoded = false;
};

/// Batches of "images", float32 [n, channels, height, width], and "labels". Files are decoded on as many threads as
/// the constructing thread has for its kernels.
class ImageDataset : public Dataset {
 public:
  ImageDataset(ImageSet images, const ImageFormat& format, const Augmentation& augmentation = {})
      : images_(std::move(images)), format_(format), augmentation_(augmentation) {}

  int64_t size() const override { return images_.size; }
  NamedTensors load(const LoadRequest& request) const override;

 private:
  ImageSet images_;
  ImageFormat format_;
  Augmentation augmentation_;
  int threads_ = images_.is_encoded ? cpu_threads() : 1;
};

}  // namespace paddle_dp::models
