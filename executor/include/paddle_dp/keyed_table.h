#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <paddle_dp/data.h>
#include <paddle_dp/module.h>
#include <paddle_dp/ops/embedding.h>

/// @file
/// A table of embeddings for more ids than one rank can hold.

namespace paddle_dp {

/// Where a batch holds ids.
struct IdField {
  /// int64. All 64 bits count, and negative ids are as good as others.
  std::string ids;
  /// The offsets of its bags, of which every sample has equally many. Without it, the ids' first axis counts the
  /// samples. It is needed only to count clicks.
  std::string offsets{};
};

/// An id's *shows* are its appearances in training, and its *clicks* those in a sample whose label is above 0. Its
/// *score* is PaddleBox's: 1 for each click, and 0.1 for each other show.
struct KeyedTableOptions {
  /// All the ids that the model will look up.
  std::vector<IdField> fields{{"ids"}};
  /// The field with a label for each sample. Without one, no clicks are counted.
  std::string labels{};
  /// Whether the model calls `cvm`, so that the counts must come with the rows.
  bool has_cvm = false;
  /// A new row is uniform between minus and plus this. It depends on the generator and the id alone.
  double initial_range = 0.01;
  /// An id gets its row in the step in which it reaches both this many shows and this score. The clicks of that step do
  /// not count yet, since the row would give them away to the model.
  int64_t min_count = 1;
  double min_score = 0;
  /// For the table on all ranks together. A step that passes it evicts the ids with the lowest scores, and of equal
  /// ones the longest unseen, down to nine tenths of it.
  std::optional<int64_t> max_bytes{};
};

/// The defaults are PaddleBox's.
struct ShrinkOptions {
  /// Multiplies every id's shows and clicks.
  double decay = 0.98;
  /// Ids whose score is then lower are evicted.
  double min_score = 0.8;
  /// So are those that have not appeared in this many passes. Each call of `shrink` ends a pass.
  int64_t max_unseen_passes = 30;
};

/// On all ranks together, except for `rows_of_ranks`.
struct KeyedTableSize {
  int64_t rows = 0;
  /// Ids that are being counted, and have no row yet.
  int64_t candidates = 0;
  /// As `max_bytes` counts them: the rows, their optimizer state, the counts and the index.
  int64_t bytes = 0;
  /// Rows that have been evicted so far, by `shrink` and to stay within `max_bytes`.
  int64_t evicted_by_shrink = 0, evicted_by_limit = 0;
  /// Beyond `bytes`.
  int64_t undo_log_bytes = 0;
  std::vector<int64_t> rows_of_ranks{};
};

namespace nn {

/// Maps 64-bit ids to float32 rows without collisions, and grows as new ids come. Each row and its optimizer state are
/// in the host memory of one rank. An id without a row reads as zeros.
///
/// A step of `DataParallel` pulls the rows of its batch's ids when it opens, and so do `evaluate` and `predict`.
/// Looking rows up is then local. Only an applied step creates, counts or updates anything, and it updates only the
/// rows that it has pulled, as a lazy optimizer does. `model_file.h` saves and loads models with such tables.
class KeyedTable : public Module {
 public:
  /// Collective. It takes one number from rank 0's `rng`.
  KeyedTable(const Communicator& world, int64_t width, Generator& rng, const KeyedTableOptions& options = {});

  /// As `embedding` and `embedding_bag`. An id without a row still counts in a bag's mean.
  Variable operator()(const Tensor& ids) const;
  Variable operator()(const Tensor& ids, const Tensor& offsets, BagPooling pooling = BagPooling::sum) const;
  /// PaddleBox's continuous value model, [bags, 2]: log(shows + 1) and log(clicks + 1) - log(shows + 1), of the sums
  /// over each bag's ids. The counts are those from before this step.
  Tensor cvm(const Tensor& ids, const Tensor& offsets) const;

  /// Collective, between steps: ends a pass, such as a day. Returns the number of rows that it has evicted.
  int64_t shrink(const ShrinkOptions& options = {}) const;
  /// A way back that needs no copy of the table. From `start_undo_log` on, it keeps each row as it was before its first
  /// change or its eviction, also in checkpoints. `undo` puts those back, drops the rows that have been made since, and
  /// ends the log, as `drop_undo_log` does. Counts stay decayed. Call these on all ranks, between steps.
  void start_undo_log() const;
  void undo() const;
  void drop_undo_log() const;
  /// Collective.
  KeyedTableSize size() const;

  /// Stands for the rows in an optimizer, in `freeze` and in the plan. Its shape is [0, width].
  Variable weight;
};

}  // namespace nn

class RowPull;

/// Lets a model look up the ids of `parts` outside a step, for as long as this exists. It changes no table.
class PulledRows {
 public:
  /// Collective, unless the model has no keyed table. The ranks may have different numbers of parts.
  PulledRows(const Communicator& world, const nn::Module& model, std::span<const Batch> parts);
  ~PulledRows();
  PulledRows(const PulledRows&) = delete;
  PulledRows& operator=(const PulledRows&) = delete;

 private:
  std::vector<std::unique_ptr<RowPull>> pulls_;
};

}  // namespace paddle_dp
