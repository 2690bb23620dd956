#pragma once

#include <optional>
#include <vector>

#include <paddle_dp/metrics.h>

// The two small all-reduces that make a step one transaction. Every rank gets the same sums, and draws the same
// conclusion from them.
namespace paddle_dp {

/// Each rank gives its own numbers, and gets their sums.
struct OpeningVote {
  int64_t models = 0, squared_models = 0;  // Of the number of the model whose step the rank is opening.
  int64_t samples = 0;
  int64_t stop_requests = 0, save_requests = 0, change_requests = 0;
  int64_t ranks_with_one_part = 0;
  int64_t ranks_that_edited_buffers = 0;
  int64_t ranks_short_of_memory = 0;
};

/// Throws if the ranks are opening the steps of different models.
OpeningVote hold_opening_vote(const Communicator& world, OpeningVote own);

/// The loss of one part, on the device.
struct PartLoss {
  Tensor sum, count;
  int group = 0;
};

/// What one rank brings to the closing.
struct ClosingBallot {
  std::span<const PartLoss> losses;
  /// The sample groups of all ranks, or 0.
  int groups = 0;
  /// For each parameter. A tensor may be undefined.
  std::vector<Tensor> norm_terms;
  /// For each parameter: what is added to the squares of those.
  std::vector<double> measured_squares;
  std::vector<bool> uses;
  bool vetoes = false;
  /// Whether the program has written to a parameter or a buffer since the last step.
  bool has_edited_model = false;
  /// Whether its layers will change buffers that are not the model's.
  bool changes_other_buffers = false;
  /// Of the optimizers' settings.
  uint16_t rates_digest = 0;
};

struct ClosingVote {
  Mean loss;
  /// For each parameter.
  std::vector<double> squared_norms;
  std::vector<bool> used;
  std::optional<int> vetoed_by;
  int ranks_that_edited = 0;
  bool changes_other_buffers = false;
  bool rates_differ = false;
};

/// Views of the float64 vector that the closing sums. In a reproducible run only one rank adds to each group's loss.
struct ClosingSheet {
  /// Zeros on `device`, and the ballot's losses and norms. It does not wait for a card.
  static ClosingSheet measure(const ClosingBallot& ballot, Device device);
  /// Cuts another such vector into the same views.
  ClosingSheet of(const Tensor& other) const { return {other, loss_sums.numel(), uses.numel()}; }
  /// For a sheet on the CPU: sets the loss and the norms.
  void read_measures(ClosingVote& vote) const;

  ClosingSheet(Tensor whole, int64_t groups, int64_t parameters);
  Tensor vector, loss_sums, loss_counts, squared_norms, uses, counts;
};

/// The losses and the norm terms are on `device`, which it waits for only once.
ClosingVote hold_closing_vote(const Communicator& world, const ClosingBallot& ballot, Device device);

}  // namespace paddle_dp
