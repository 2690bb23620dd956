#pragma once

#include <paddle_dp/nn.h>
#include <paddle_dp/programs/job.h>
#include <paddle_dp/programs/vision/transform.h>

namespace paddle_dp::models {

/// Collective: writes `--export`, which takes pixels from 0 to 1 and gives logits.
void export_classifier(const Job& job, const nn::Sequential& model, const ImageFormat& format,
                       const std::vector<std::string>& classes);

}  // namespace paddle_dp::models
