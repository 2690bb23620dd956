#pragma once

#include <paddle_dp/programs/job.h>
#include <paddle_dp/programs/vision/image_set.h>

namespace paddle_dp::models {

/// "0" to `count` - 1.
std::vector<std::string> numbered_classes(int64_t count);

/// `--predict` and `--output`, for any classifier whose task reads the field "images".
class ImagePredictions {
 public:
  /// A caller that has other images checks them all together, so that one list names every broken file.
  enum class Check : uint8_t { in_prepare, by_caller };
  explicit ImagePredictions(Check check) : check_(check) {}
  ImagePredictions() = default;

  void add_to(CommandLine& command_line);
  bool is_wanted() const { return !input_.empty(); }

  /// Collective. Finds and checks the images, so that a wrong path or a broken file is reported before training.
  void prepare(const Job& job);
  const ImageSet& images() const { return images_; }
  /// Collective. Writes a line of CSV for each image, in their order: class, probability, and file or number.
  void write(const Job& job, const nn::Module& model, const Task& task, const ImageFormat& format,
             const std::vector<std::string>& classes) const;

 private:
  Check check_ = Check::in_prepare;
  std::string input_, output_;
  bool logits_ = false;
  ImageSet images_;
};

}  // namespace paddle_dp::models
