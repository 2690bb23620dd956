#include "executor/parallel/gradient_flow.h"

#include <numeric>
#include <unordered_set>

#include <paddle_dp/trace.h>

#include "executor/parallel/row_owners.h"
#include "executor/parallel/shares.h"
#include "executor/parallel/sparse_gradients.h"
#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

using autograd::Access;

BucketOptions bucket_options_for(const Communicator& world, const DataParallelOptions& options) {
  const Compression& compression = options.compression;
  const bool compresses = compression.dtype || compression.dgc;
  require(options.bucket_bytes > 0, "DataParallel: buckets cannot have {} bytes", options.bucket_bytes);
  require(!compression.dtype || is_half(*compression.dtype), "gradients are compressed to float16 or bfloat16, not {}",
          compression.dtype.value_or(float32));
  require(!compresses || options.shards == 0,
          "a reproducible run cannot compress its gradients, because what is lost depends on the number of ranks");
  if (options.shards > 0) return {BucketOptions::Sum::in_fixed_order, options.bucket_bytes};
  if (world.size() == 1) return {BucketOptions::Sum::whole, options.bucket_bytes};
  // Weights would travel uncompressed.
  const bool shards = options.sharded_update && !compresses;
  return {shards ? BucketOptions::Sum::sliced : BucketOptions::Sum::whole, options.bucket_bytes, compression.dtype};
}

bool are_same_set(const std::vector<Variable>& first, const std::vector<Variable>& second) {
  std::unordered_set<const Tensor*> values;
  for (const Variable& parameter : first) values.insert(&parameter.value());
  return first.size() == second.size() &&
         std::ranges::all_of(second, [&](const Variable& parameter) { return values.erase(&parameter.value()) > 0; });
}

}  // namespace

GradientFlow::GradientFlow(const Communicator& world, const Optimizer& optimizer, const DataParallelOptions& options)
    : world_(world), optimizer_(optimizer), bucket_options_(bucket_options_for(world, options)) {
  if (options.compression.dgc) dgc_.emplace(*options.compression.dgc);
}

void GradientFlow::restart(std::vector<Variable> learned_order) {
  learned_order_ = std::move(learned_order);
  buckets_.reset();
}

void GradientFlow::prepare(int64_t step) {
  step_ = step;
  optimizer_.zero_grad();
  for (size_t i = 0; i < optimizer_.parameters().size(); ++i) {
    const Variable& parameter = optimizer_.parameters()[i];
    OptimizerSlot& slot = optimizer_.state().slots[i];
    if (slot.residual && !(dgc_ && dgc_->takes(parameter, step))) end_compression(world_, parameter, slot);
  }
  std::vector<Variable> bucketed;
  std::ranges::copy_if(optimizer_.parameters(), std::back_inserter(bucketed), [&](const Variable& parameter) {
    return parameter.requires_grad() && !Access::leaf(parameter).sparse && !(dgc_ && dgc_->takes(parameter, step));
  });
  if (buckets_ && std::ranges::equal(bucketed, bucketed_, &Variable::is)) return;
  bucketed_ = std::move(bucketed);
  const bool is_known = are_same_set(bucketed_, learned_order_);
  is_learning_ = !is_known && bucket_options_.sum != BucketOptions::Sum::in_fixed_order;
  lay_out(is_known ? learned_order_ : std::vector(bucketed_.rbegin(), bucketed_.rend()));
}

void GradientFlow::lay_out(std::vector<Variable> order) {
  order_ = std::move(order);
  buckets_.emplace(world_, order_, bucket_options_);
  shares_are_stale_ = true;
}

void GradientFlow::let_tables_keep_factors(bool may) const {
  for (const Variable& parameter : optimizer_.parameters()) {
    autograd::Leaf& leaf = Access::leaf(parameter);
    leaf.takes_factors = may && leaf.sparse && !leaf.factors;
  }
}

void GradientFlow::expect_last_backward() {
  buckets_->expect_last_backward(!is_learning_);
  let_tables_keep_factors(shards());
}

void GradientFlow::abandon() noexcept {
  buckets_->abandon();
  let_tables_keep_factors(false);
}

// Orders the parameters by their mean place among the ranks' arrivals. One without a gradient comes last.
void GradientFlow::learn_order() {
  const int64_t count = std::ssize(order_);
  const std::vector<int64_t>& arrivals = buckets_->arrivals();
  std::vector<int64_t> places(count, count);
  for (int64_t i = 0; i < std::ssize(arrivals); ++i) places[arrivals[i]] = std::min(i, count - 1);
  all_reduce(world_, Tensor::wrap<int64_t>(places));
  if (count > 0 && std::ranges::min(places) == count * world_.size()) return;  // No rank has run a backward.
  std::vector<size_t> sorted(count);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, [&](size_t i) { return places[i]; });
  learned_order_.clear();
  for (const size_t i : sorted) learned_order_.push_back(order_[i]);
  is_learning_ = false;
  if (!std::ranges::is_sorted(sorted)) lay_out(learned_order_);
}

// Every rank moves the state of the same parameters, whether or not its own share of them changes.
void GradientFlow::assign_shares() {
  Optimizer::State& state = optimizer_.state();
  std::vector<std::optional<Share>> shares(state.parameters.size());
  if (shards()) {
    buckets_->for_each_share([&](const Variable& parameter, Share share) {
      shares[state.position_of_value.at(&parameter.value())] = share;
    });
  }
  bool has_moved_state = false;
  for (size_t i = 0; i < shares.size(); ++i) {
    const Variable& parameter = state.parameters[i];
    OptimizerSlot& slot = state.slots[i];
    if (!parameter.requires_grad() && shards()) continue;
    if (shards() && Access::leaf(parameter).sparse && !state.updates_every_row(slot))
      shares[i] = own_rows(world_, parameter.size(0));
    if (!shares[i] && !slot.share) continue;
    if (shares[i] && slot.share && !shares_are_stale_) continue;
    move_to_share(world_, parameter, slot, shares[i]);
    has_moved_state |= !slot.state.empty();
  }
  shares_are_stale_ = false;
  if (has_moved_state) empty_cache(world_.device());
}

void GradientFlow::sum(bool whole) {
  require(!whole || !dgc_, "reduce_gradients: under DGC no rank ever has the whole gradient");
  if (is_learning_) learn_order();
  buckets_->finish();  // First, because ranks differ in how many sums they have started.
  assign_shares();
  if (whole && shards()) buckets_->gather_gradients();
  sums_are_whole_ = whole;

  std::vector<SparseTable> tables;
  const std::vector<Variable>& parameters = optimizer_.parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].requires_grad() && Access::leaf(parameters[i]).sparse)
      tables.push_back({parameters[i], share_of(i) && !whole});
  }
  sum_sparse_gradients(world_, tables, bucket_options_.sum == BucketOptions::Sum::in_fixed_order);
}

void GradientFlow::adopt_sum(const Variable& parameter) const {
  autograd::Leaf& leaf = Access::leaf(parameter);
  if (leaf.home) leaf.gradient = leaf.home;
  if (std::holds_alternative<std::monostate>(leaf.gradient))
    leaf.gradient = Tensor::zeros(parameter.shape(), parameter.dtype(), parameter.device());
}

std::vector<Tensor> GradientFlow::own_terms_of_norms() const {
  const std::vector<Variable>& parameters = optimizer_.parameters();
  std::vector<Tensor> terms(parameters.size(), Tensor::empty({0}, float32, world_.device()));
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor values = autograd::summed_values(Access::leaf(parameters[i]));
    if (!values) continue;
    const Tensor flat = values.reshape({values.numel()});
    const std::optional<Share>& share = share_of(i);
    const bool is_ranks_own = dgc_ && dgc_->takes(parameters[i], step_);
    if (share && !sums_are_whole_) {
      terms[i] = share->row_step == 0 ? share->of(flat) : flat;
    } else if (!is_ranks_own && bucket_options_.sum != BucketOptions::Sum::in_fixed_order) {
      terms[i] = own_part(world_, flat);
    } else if (is_ranks_own || static_cast<int>(i % world_.size()) == world_.rank()) {
      terms[i] = flat;
    }
  }
  return terms;
}

UpdateResult GradientFlow::update(const UpdateOptions& options) {
  const RecordEvent scope("update", EventType::update);
  std::vector<Variable> tables;
  const UpdateResult result = optimizer_.state().step(options, [&](std::span<PlannedUpdate> updates) {
    if (dgc_) dgc_->begin(updates, world_.size(), step_);
    for (const PlannedUpdate& update : updates) {
      if (!update.slot.share || update.slot.share->row_step == 0) continue;
      tables.push_back(update.parameter);
      if (!sums_are_whole_) continue;
      autograd::Leaf& leaf = Access::leaf(update.parameter);
      leaf.gradient = take_own_rows(world_, leaf.gradient);
      leaf.merged = true;
    }
  });
  if (result.applied && dgc_) dgc_->finish(world_, optimizer_.state().rule);
  if (result.applied && shards()) publish(tables);
  return result;
}

void GradientFlow::publish(const std::vector<Variable>& tables) const {
  buckets_->gather_weights();
  for (const Variable& table : tables)
    publish_own_rows(world_, table.value(), std::get<SelectedRows>(table.gradient()).rows);
}

}  // namespace paddle_dp
