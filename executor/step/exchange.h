#pragma once

#include <optional>
#include <unordered_map>

#include <paddle_dp/collectives.h>
#include <paddle_dp/module.h>

#include "executor/step/service.h"

namespace paddle_dp {

/// Rows that have come from all ranks, and how many from each.
struct ReceivedRows {
  Tensor rows;
  Lengths lengths;
};

/// Collective: an all-gather, and an all-to-all, of any number of rows from each rank.
ReceivedRows gather_rows(const Communicator& world, const Tensor& rows);
ReceivedRows scatter_rows(const Communicator& world, const Tensor& rows, const Lengths& send_lengths);

/// Lines up the collectives that run in the middle of a step, such as a batch norm's sums, on a communicator of their
/// own. The program's branches decide which of them a rank reaches, so before each one, and once after backward, the
/// ranks tell each other where they are.
///
/// If they are in different places, that is an error that names both. But once a rank has vetoed the step, its result
/// no longer matters, and nobody must hang: the ranks that are elsewhere then take part with zeros or with no rows,
/// until all have finished. They always do that for a `Service`, which has the same result without them.
class StepExchange {
 public:
  enum class Kind : int64_t { finished, sum, gather, scatter, service };  // NOLINT(performance-enum-size): no padding.
  /// Places besides those of the model's layers.
  static constexpr int64_t outside_model = -1, in_program = -2, loss_counts = -3;

  /// What a rank says when its backward is over. Of all ranks together, each field says whether any has said so.
  struct Ending {
    bool vetoes = false, wants_whole_sums = false, has_single_loss = false, has_loss_terms = false;
    bool decides_on_host = false;
  };

  /// Collective. Its communicator is split from `parent`, so that aborting that one ends its waits.
  StepExchange(const Communicator& programs_world, const Communicator& parent, const nn::Module& model,
               bool is_reproducible);

  /// That of the step that this thread is running, or null. The pointer may be assigned.
  static StepExchange*& current();
  /// Whether it was made from this communicator, or from that of `other`.
  bool is_on(const Communicator& world) const { return &world.group() == &programs_world_.group(); }
  bool is_beside(const StepExchange& other) const { return is_on(other.programs_world_); }
  const Communicator& programs_world() const { return programs_world_; }
  /// For collectives that every rank is sure to make.
  const Communicator& world() const { return world_; }

  void begin_step() { has_vetoed_ = false; }
  void veto() { has_vetoed_ = true; }
  /// Returns when all ranks are about to make that collective on `world()`: `all_reduce`, `gather_rows` or
  /// `scatter_rows`, with a tensor like `values`.
  void line_up(Kind kind, const Tensor& values, int64_t place);
  /// Returns when all ranks are about to take part in that service. The caller then does its own part.
  void line_up(const Service& service, DType dtype);
  /// Has the next `finish` call `action`, once for each `owner`.
  void at_finish(const void* owner, const std::function<void()>& action) { at_finish_.try_emplace(owner, action); }
  /// As `PartContext::add_rest_of_batch`.
  void sum_for_layer(const Tensor& totals, const Variable& layer);
  /// Collective: returns when every rank's backward is over.
  Ending finish(Ending own);

 private:
  struct Call {
    Kind kind = Kind::finished;
    int64_t place = 0, dtype = 0, is_on_cpu = 0;  // A service has its urgency as its place.
    int64_t width = 0;                            // The elements of a sum, or of one row, or a service's id.
    bool operator==(const Call&) const = default;
  };
  struct Whereabouts {
    Call call;
    Ending ending;
    std::array<uint8_t, 3> padding{};
  };

  void sum_here(const Tensor& totals, const Variable& layer);
  std::vector<Whereabouts> meet(const Whereabouts& own) const;
  void stand_in(const Call& call) const;
  std::string describe(const Call& call) const;

  Communicator programs_world_, world_;
  bool is_reproducible_;
  nn::NamedVariables parameters_;
  std::unordered_map<const Tensor*, int64_t> place_of_value_;
  std::map<const void*, std::function<void()>> at_finish_;
  bool has_vetoed_ = false;
};

}  // namespace paddle_dp
