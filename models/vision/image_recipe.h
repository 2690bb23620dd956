#pragma once

#include <paddle_dp/programs/job.h>

// The defaults of train-resnet. They follow the data and the first weights, and never the number of ranks.
namespace paddle_dp::models {

/// What a run's defaults are chosen for.
enum class ImageRegime : uint8_t {
  standard,      ///< IDX files, or a large folder without `--init`.
  new_head,      ///< IDX files, with the head of `--init` replaced.
  small_folder,  ///< Without `--init`.
  fine_tuning,   ///< A folder with `--init`, or any data with a frozen backbone.
  transfer       ///< The same, with the head of `--init` replaced.
};

struct ImageTraining {
  /// Training images; 0 if the job only evaluates or predicts.
  int64_t images = 0;
  bool from_folders = false;
  bool replaces_head = false;
  bool freezes_backbone = false;
  /// That of `--head-lr`.
  std::optional<double> head_rate{};
};

/// The rate suits the optimizer of `given`, if that has one.
Recipe image_recipe(ImageRegime regime, const ImageTraining& training, const Flags& given);

/// Chooses the recipe and has `job` follow it. The outcome is printed, and goes into the report. A run that goes on
/// from a checkpoint keeps that checkpoint's regime, because its optimizer cannot change.
/// Returns the head's learning rate as a multiple of the other layers'.
double follow_image_recipe(Job& job, const ImageTraining& training);

/// Gives `--help` the defaults and what they depend on.
void show_image_recipes(CommandLine& command_line);

}  // namespace paddle_dp::models
