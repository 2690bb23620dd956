#pragma once

#include <functional>

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>

namespace paddle_dp {

/// The buffers of one or more models, by how they are kept the same on all ranks.
struct ModelBuffers {
  explicit ModelBuffers(const nn::Module& model);
  /// Adds those that it lacks.
  void add(const ModelBuffers& other);
  bool has(const Variable& buffer) const;

  /// Those that must stay equal by themselves, and those that are merged after each step.
  nn::NamedVariables equal;
  std::vector<std::pair<Variable, nn::BufferMerge>> merged;
};

/// What one step does to buffers. If the step is applied, they end up the same on all ranks. If not, the changes that
/// layers have deferred are dropped, and the merged buffers get their old values back.
class StepBuffers {
 public:
  StepBuffers(const Communicator& world, ModelBuffers buffers, bool is_reproducible);

  /// As `PartContext::defer`, from a part of that sample group.
  void defer(int group, std::function<void()> change, const std::vector<Variable>& buffers);
  /// Whether `commit` must be told so, on all ranks.
  bool changes_other_buffers() const { return !others_.empty(); }

  /// Notes that the current sample group, or this rank, has run on more samples.
  void add_samples(int64_t samples) { samples_ += samples; }
  /// Sets the merged buffers' values aside as that group's copy, and gives them back those from before the step.
  void end_group();

  /// Throws if forward has written to a buffer that asks to be merged, but is in none of the models.
  void require_all_merged() const;
  /// Collective.
  void commit(bool any_rank_changes_other_buffers);
  void roll_back() const;

 private:
  void merge();
  void broadcast_first_groups(bool with_others) const;

  const Communicator& world_;
  ModelBuffers buffers_;
  bool is_reproducible_;
  std::vector<std::function<void()>> changes_;
  std::vector<Variable> others_;  // In a reproducible run, the buffers outside the models that layers have named.
  std::vector<Tensor> before_;    // Of the merged buffers.
  std::vector<Variable> copies_;  // A float64 row for each group: its samples, and then all the merged buffers.
  std::vector<std::pair<Variable, uint64_t>> strangers_;  // Such buffers, and their versions before the step.
  int64_t samples_ = 0;
};

}  // namespace paddle_dp
