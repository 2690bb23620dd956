#include "executor/step/step_buffers.h"

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>

#include "executor/state/agreement.h"
#include "imperative/autograd/part_context.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// The values of all, one after another, as a float64 vector.
Tensor packed(const std::vector<Variable>& variables, Device device) {
  std::vector<Variable> vectors{Tensor::empty({0}, float64, device)};
  for (const Variable& variable : variables)
    vectors.emplace_back(variable.value().to(float64).reshape({variable.value().numel()}));
  return concat(vectors, 0).value();
}

bool holds(const auto& entries, const Variable& buffer, const auto& variable_of) {
  return std::ranges::any_of(entries, [&](const auto& entry) { return std::invoke(variable_of, entry).is(buffer); });
}

// `copies` and `samples` have a row for each copy.
Variable merged_copies(nn::BufferMerge merge, const Tensor& before, const Tensor& copies, const Tensor& samples) {
  switch (merge) {
    case nn::BufferMerge::mean:  // As changes, so that a buffer which nothing has changed keeps its bits.
      return before + sum((copies - before) * samples, {0}) / sum(samples);
    case nn::BufferMerge::sum:
      return before + sum(copies - before, {0});
    case nn::BufferMerge::min:
      return min(copies, {0});
    case nn::BufferMerge::max:
      return max(copies, {0});
    default:
      return copies.slice(0, 0, 1);
  }
}

}  // namespace

ModelBuffers::ModelBuffers(const nn::Module& model) : equal(model.named_buffers()), merged(model.merged_buffers()) {
  std::erase_if(equal,
                [&](const auto& entry) { return holds(merged, entry.second, &decltype(merged)::value_type::first); });
}

bool ModelBuffers::has(const Variable& buffer) const {
  return holds(equal, buffer, &nn::NamedVariables::value_type::second) ||
         holds(merged, buffer, &decltype(merged)::value_type::first);
}

void ModelBuffers::add(const ModelBuffers& other) {
  for (const auto& entry : other.equal) {
    if (!has(entry.second)) equal.push_back(entry);
  }
  for (const auto& entry : other.merged) {
    if (!has(entry.first)) merged.push_back(entry);
  }
}

StepBuffers::StepBuffers(const Communicator& world, ModelBuffers buffers, bool is_reproducible)
    : world_(world), buffers_(std::move(buffers)), is_reproducible_(is_reproducible) {
  for (const auto& [buffer, merge] : buffers_.merged) before_.push_back(buffer.value().clone());
  for (const Variable& buffer : merged_buffers_of_thread()) {
    if (!buffers_.has(buffer)) strangers_.emplace_back(buffer, buffer.value().version());
  }
}

void StepBuffers::require_all_merged() const {
  for (const auto& [buffer, version] : strangers_) {
    require(
        buffer.value().version() == version,
        "this step has written to a buffer, {}, that has a BufferMerge but is in no DataParallel's model, so nothing "
        "would merge it; add its module to the model, frozen if it is not trained",
        buffer.value());
  }
}

void StepBuffers::defer(int group, std::function<void()> change, const std::vector<Variable>& buffers) {
  if (group == 0) changes_.push_back(std::move(change));
  if (!is_reproducible_) return;
  for (const Variable& buffer : buffers) {
    if (!buffers_.has(buffer) && !holds(others_, buffer, std::identity())) others_.push_back(buffer);
  }
}

void StepBuffers::end_group() {
  if (buffers_.merged.empty()) return;
  std::vector<Variable> copy{Tensor::full({1}, static_cast<double>(samples_), float64, world_.device())};
  for (const auto& [buffer, merge] : buffers_.merged) copy.push_back(buffer);
  if (std::exchange(samples_, 0) > 0) copies_.emplace_back(packed(copy, world_.device()));
  roll_back();
}

void StepBuffers::roll_back() const {
  for (size_t i = 0; i < before_.size(); ++i) buffers_.merged[i].first.value().copy_from(before_[i]);
}

void StepBuffers::commit(bool any_rank_changes_other_buffers) {
  // A layer's deferred change is part of each rank's copy, but in a reproducible run only the first group has one.
  if (is_reproducible_) merge();
  for (const std::function<void()>& change : changes_) change();
  is_reproducible_ ? broadcast_first_groups(any_rank_changes_other_buffers) : merge();
  before_.clear();
}

void StepBuffers::merge() {
  if (buffers_.merged.empty()) return;
  end_group();
  int64_t width = 1;
  for (const Tensor& old : before_) width += old.numel();
  const Tensor all = all_gather(world_, packed(copies_, world_.device()).reshape({std::ssize(copies_), width}));
  if (all.size(0) == 0) return;
  int64_t column = 1;
  for (size_t i = 0; i < before_.size(); ++i) {
    const auto& [buffer, merge] = buffers_.merged[i];
    const int64_t length = before_[i].numel();
    const Variable value =
        merged_copies(merge, before_[i].to(float64).reshape({length}),
                      all.slice(1, std::exchange(column, column + length), length), all.slice(1, 0, 1));
    buffer.value().copy_from(value.value().reshape(buffer.shape()));
  }
}

// Rank 0 has the first group. A rank knows of the buffers outside the models only by having run their layers.
void StepBuffers::broadcast_first_groups(bool with_others) const {
  for (const auto& [name, buffer] : buffers_.equal) broadcast(world_, buffer.value());
  for (const auto& [buffer, merge] : buffers_.merged) broadcast(world_, buffer.value());
  if (!with_others) return;
  const Tensor own = packed(others_, world_.device());
  const std::vector<int64_t> lengths = number_of_each_rank(world_, own.numel());
  require(std::ranges::count(lengths, lengths[0]) == world_.size(),
          "in a reproducible run, only some ranks have run a batch norm that is in no DataParallel's model; add its "
          "module to the model, frozen if it is not trained");
  broadcast(world_, own);
  int64_t at = 0;
  for (const Variable& buffer : others_) {
    const int64_t length = buffer.value().numel();
    buffer.value().copy_from(own.slice(0, std::exchange(at, at + length), length).reshape(buffer.shape()));
  }
}

}  // namespace paddle_dp
