#pragma once

#include <filesystem>

#include <paddle_dp/data.h>

namespace paddle_dp::models {

/// Where Debian's package dataset-fashion-mnist puts its files.
inline constexpr const char* fashion_mnist_folder = "/usr/share/datasets/fashion-mnist";

/// An IDX file of unsigned bytes, plain or compressed. Throws `FileError`.
Tensor read_idx(const std::filesystem::path& path);
/// The same, if it is [images, height, width].
Tensor read_idx_images(const std::filesystem::path& path);

/// Whether `folder` holds training images under MNIST's name.
bool holds_idx_images(const std::filesystem::path& folder);

/// Grey images and their labels, from a folder of files named as MNIST's are. Batches have "images", float32
/// [n, 1, height, width] from 0 to 1, and "labels".
class IdxImages : public Dataset {
 public:
  /// `part` is "train" or "t10k".
  IdxImages(const std::filesystem::path& folder, const std::string& part);

  /// Throws `FileError`, naming the file, unless the images have this size and the labels are below `classes`.
  void require_fit(int64_t height, int64_t width, int64_t classes) const;

  /// As stored, in uint8.
  const Tensor& images() const { return images_; }
  const Tensor& labels() const { return labels_; }
  int64_t height() const { return images_.size(1); }
  int64_t width() const { return images_.size(2); }
  int64_t largest_label() const;

  int64_t size() const override { return images_.size(0); }
  NamedTensors load(const LoadRequest& request) const override;

 private:
  std::string image_path_, label_path_;
  Tensor images_, labels_;
};

}  // namespace paddle_dp::models
