#pragma once

#include "models/job/job.h"
#include "models/vision/image_set.h"

namespace paddle_dp::models {

/// "0" to `count` - 1.
std::vector<std::string> numbered_classes(int64_t count);

/// `--predict` and `--output`, for any classifier whose task reads the field "images".
class ImagePredictions {
 public:
  void add_to(CommandLine& command_line);
  bool is_wanted() const { return !input_.empty(); }

  /// Finds the images, so that a wrong path is reported before training.
  void prepare(const Job& job);
  /// Collective. Writes a line of CSV for each image, in their order: class, probability, and file or number.
  void write(const Job& job, const nn::Module& model, const Task& task, const ImageFormat& format,
             const std::vector<std::string>& classes) const;

 private:
  std::string input_, output_;
  bool logits_ = false;
  ImageSet images_;
  std::vector<std::string> files_;  // Empty for an IDX file.
};

}  // namespace paddle_dp::models
