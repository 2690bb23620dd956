#pragma once

#include <paddle_dp/ops.h>
#include <paddle_dp/programs/vision/image_job.h>

namespace paddle_dp::models {

/// What `--data` holds.
struct LabelledImages {
  /// Sorted, or for IDX files numbered.
  std::vector<std::string> classes;
  ImageSet training, test;
  /// Of IDX files, whose images are grey and all alike.
  std::optional<Size2d> size;
};

/// Reads `--data` and holds a part out. If `model_classes` has all of the data's classes and more, it becomes the
/// result's `classes`.
LabelledImages read_data(const Job& job, const ImageFlags& flags, const std::vector<std::string>& model_classes);

/// The images of `--test`, labelled by their place in `classes`.
ImageSet read_test(const Job& job, const std::string& folder, const std::vector<std::string>& classes);

}  // namespace paddle_dp::models
