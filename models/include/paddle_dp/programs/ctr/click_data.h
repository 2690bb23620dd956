#pragma once

#include <paddle_dp/programs/ctr/click_stream.h>
#include <paddle_dp/programs/ctr/model_card.h>
#include <paddle_dp/programs/ctr/pipe_stream.h>
#include <paddle_dp/programs/job.h>

namespace paddle_dp::models {

/// The data that the flags of train-ctr name, with every file checked, and the model that it calls for.
struct ClickData {
  /// Collective.
  static ClickData open(Job& job, const ClickFlags& flags);

  ModelCard card;
  /// Each of these is there only if it is to be used. The training data is either files or pipes.
  std::optional<ClickStream> training;
  std::shared_ptr<PipeStream> piped_training;
  /// The training data in the files' order, which is cheaper to begin than a shuffled epoch.
  BatchSource training_in_order;
  /// This rank's parts of each step, in memory.
  std::vector<std::vector<Batch>> held_out;
  BatchSource test, to_predict;

  /// Whether `held_out` decides when training ends.
  bool chooses_length = false;
  /// Whether `test` is made of training files.
  bool tests_on_training = false;
  /// Of the training data.
  Scores scores;
  /// The fingerprint of the files that the weights will last have been trained on, and which of their samples.
  std::string trained_on;

  BatchSource held_out_source() const;
  /// For the saved weights.
  ModelCard::Metadata metadata() const;
};

/// That of a model with hashed tables, or of a log too small to hold samples out.
Recipe click_recipe();
/// The most that are tried if held-out samples decide.
inline constexpr int64_t most_click_epochs = 10;

}  // namespace paddle_dp::models
