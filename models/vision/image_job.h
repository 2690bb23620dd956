#pragma once

#include "models/vision/predictions.h"

namespace paddle_dp::models {

/// The flags of train-resnet. One that is empty follows the weights of `--init`, or else the data.
struct ImageFlags {
  std::string data, test, model, augment;
  std::optional<int64_t> size;
  std::optional<double> validation, centre_crop;
  ImagePredictions predictions;

  void add_to(CommandLine& command_line);
};

/// What the flags of train-resnet ask for.
struct ImageJob {
  static ImageJob open(const Job& job, const ImageFlags& flags);

  /// Makes the tensors of `--init` fit `model`: without PyTorch's batch counters, and with the model's own head if
  /// the classes are new.
  void adapt(NamedTensors& weights, const nn::Module& model) const;
  /// For `--save`: all that `open` needs to use the weights again.
  decltype(Safetensors::metadata) metadata() const;

  std::string architecture;
  ImageFormat format;
  std::vector<std::string> classes;
  bool replaces_head = false;
  /// Each is there only if it is to be used.
  std::optional<ImageDataset> training, test;
};

}  // namespace paddle_dp::models
