#pragma once

#include <paddle_dp/programs/vision/predictions.h>

namespace paddle_dp::models {

/// The flags of train-resnet. One that is empty follows the weights that the job starts from, or else the data.
struct ImageFlags {
  std::string data, test, model, augment;
  std::optional<int64_t> size;
  std::optional<double> validation, centre_crop, head_rate;
  bool freeze_backbone = false;
  int64_t score_every = 1;
  ImagePredictions predictions{ImagePredictions::Check::by_caller};

  void add_to(CommandLine& command_line);
};

/// What the flags of train-resnet ask for.
struct ImageJob {
  /// Collective. Call it after `flags.predictions.prepare`: it checks those images together with the data's. It also
  /// has `job` follow the recipe that suits the data.
  static ImageJob open(Job& job, const ImageFlags& flags);

  /// Makes the tensors of `--init` fit `model`: without PyTorch's batch counters, and with the model's own head, but
  /// for `kept_rows`, if the classes differ.
  void adapt(NamedTensors& weights, const nn::Module& model) const;
  /// For `--save`: all that `open` needs to use the weights again.
  decltype(Safetensors::metadata) metadata() const;

  std::string architecture;
  ImageFormat format;
  std::vector<std::string> classes;
  /// "test", or "training" if every held-out image is also trained on.
  std::string scored_on = "test";
  bool replaces_head = false;
  /// The head's learning rate as a multiple of the other layers'.
  double head_rate_factor = 1;
  /// For each label whose class the replaced head also had, its row there.
  std::map<int64_t, int64_t> kept_rows;
  /// Each is there only if it is to be used.
  std::optional<ImageDataset> training, test;
};

}  // namespace paddle_dp::models
