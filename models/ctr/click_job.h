#pragma once

#include "models/ctr/click_stream.h"
#include "models/ctr/model_card.h"
#include "models/job/job.h"

namespace paddle_dp::models {

/// The flags of train-ctr. One that is empty follows the weights that the job starts from, or else the recipe.
struct ClickFlags {
  std::vector<std::string> data, test, predict;
  std::string output;

  std::string format = "auto", encoding, feed;
  std::vector<std::string> prefixes;
  ColumnChoices columns;
  bool log_numeric = false;
  int64_t shuffle_buffer = ShuffleLimits().pile_size;

  std::string model;
  std::optional<int64_t> table_rows, width;
  std::vector<std::string> hidden;

  std::vector<std::string> cmatch_rank, multi_task;
  bool ignore_rank = false;

  void add_to(CommandLine& command_line);
};

/// What the flags of train-ctr ask for, with every file checked.
struct ClickJob {
  /// Collective. Call it after `Job::follow`.
  static ClickJob open(Job& job, const ClickFlags& flags);

  ModelCard card;
  /// Each is there only if it is to be used.
  std::optional<ClickStream> training, test, to_predict;
  /// The training data in the files' order, which is cheaper to begin than a shuffled epoch.
  std::optional<ClickStream> training_in_order;
  /// "test", or "training" if `test` is the training data.
  std::string scored_on = "test";
  std::vector<std::shared_ptr<Metric>> metrics;
  /// Of the training data: "colliding_ids".
  Scores data_scores;
};

/// Collective: writes the probability of a click, a line for each sample.
void write_click_probabilities(const Trainer& trainer, const ClickStream& samples, const std::string& path);

}  // namespace paddle_dp::models
