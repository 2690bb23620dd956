#pragma once

#include <paddle_dp/data.h>
#include <paddle_dp/programs/datasets/idx.h>
#include <paddle_dp/programs/vision/transform.h>

namespace paddle_dp::models {

/// The files behind an `ImageSet`.
struct ImagePaths {
  std::vector<std::string> paths;
  /// Each file's `ImageFile::digest`, once `check_images` has seen it. Reading a file that has another one fails.
  std::vector<uint64_t> digests{};
};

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

  /// The image files in order, or the IDX files.
  std::vector<std::filesystem::path> sources() const;

  int64_t size = 0;
  std::function<Sample(int64_t index)> read;
  /// Whether reading is slow enough to be worth threads.
  bool is_encoded = false;
  /// Shared by the set's copies. Null for images from an IDX file.
  std::shared_ptr<ImagePaths> files{};
  std::vector<std::filesystem::path> idx_files{};
};

/// The files of images and of labels behind `IdxImages(folder, part)`.
std::vector<std::filesystem::path> idx_files_in(const std::filesystem::path& folder, const std::string& part);

/// Calls `work` with each index below `count`, on up to `threads` threads, of which the caller's is one.
void for_each_index(int64_t count, int threads, const std::function<void(int64_t)>& work);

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
