#pragma once

#include <paddle_dp/keyed_table.h>
#include <paddle_dp/programs/command_line.h>
#include <paddle_dp/programs/ctr/schema.h>

namespace paddle_dp::models {

/// The flags of train-ctr. One that is empty follows the weights that the job starts from, or else the recipe.
struct ClickFlags {
  static constexpr int64_t default_min_count = 1;

  std::vector<std::string> data, test, predict;
  std::string output;

  std::string format = "auto", encoding, feed, pipe_command;
  std::vector<std::string> prefixes;
  ColumnChoices columns;
  bool log_numeric = false;
  int64_t shuffle_buffer = 1 << 15;
  bool no_holdout = false;

  std::string model;
  std::optional<int64_t> table_rows, width, cross_layers;
  std::vector<std::string> hidden;

  std::optional<int64_t> min_count;
  std::optional<double> min_score, table_mib;
  bool cvm = false, shrink = false;
  std::optional<int64_t> shrink_every, shrink_unseen;
  std::optional<double> shrink_decay, shrink_score;
  std::vector<std::string> deltas;
  std::string save_delta;
  std::string export_table = "auto";

  std::vector<std::string> cmatch_rank, multi_task;
  bool ignore_rank = false;

  void add_to(CommandLine& command_line);

  KeyedTableOptions table_options() const;
  /// Nothing unless one of the flags for it is given.
  std::optional<ShrinkOptions> shrink_options() const;
  /// The first of the given flags that need a keyed table, or "".
  std::string keyed_flag() const;
};

}  // namespace paddle_dp::models
