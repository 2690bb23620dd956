#pragma once

#include <fmt/format.h>
#include <paddle_dp/safetensors.h>

#include "tests/models/training_run.h"
#include "tests/vision/encoders.h"

namespace paddle_dp::test {

/// Starts with "photos", a folder of two classes of ten plain squares each.
class TrainResNet : public TrainingProgram {
 protected:
  TrainResNet() : TrainingProgram("train-resnet") {
    add_class("photos/blue", 2);
    add_class("photos/red, dark", 0);
  }

  void add_class(const std::string& name, int channel) {
    create_directories(folder.path() / name);
    for (int i = 0; i < 10; ++i) {
      std::vector<uint8_t> colour(3, 5 * i);
      colour[channel] = 250 - 5 * i;
      folder.write(fmt::format("{}/{}.{}", name, i, i % 2 == 0 ? "JPG" : "png"),
                   i % 2 == 0 ? jpeg_of(JCS_RGB, colour) : png_of(PNG_FORMAT_RGB, 1, colour));
    }
  }

  /// The output of a run that must fail.
  std::string refusal(int ranks, const std::string& flags) {
    const Outcome outcome = launch(ranks, flags);
    EXPECT_NE(outcome.status, 0) << flags;
    return outcome.output;
  }

  std::vector<float> head_row(const std::string& file, int64_t row) const {
    return load_safetensors(folder / file).tensors.at("fc.weight").slice(0, row, 1).to_vector<float>();
  }
};

}  // namespace paddle_dp::test
