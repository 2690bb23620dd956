#include "executor/sync/synchroniser.h"

#include <numeric>

#include <paddle_dp/trace.h>

#include "executor/shards/shard_parameters.h"
#include "executor/step/exchange.h"
#include "executor/sync/memory_need.h"
#include "executor/sync/one_thread.h"
#include "executor/sync/parameter_facts.h"
#include "runtime/base/check.h"
#include "runtime/core/half_copy.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

thread_local const Synchroniser* collecting_synchroniser = nullptr;

Gradient scaled_in_place(const Gradient& gradient, double scale) {
  const Tensor values = autograd::stored_values(gradient);
  if (values && values.numel() > 0 && scale != 1) launch(Map<fn::Affine>{{scale}, {values}, values});
  return gradient;
}

}  // namespace

Synchroniser::Synchroniser(const Communicator& world, StepExchange& exchange, const nn::Module& model,
                           std::vector<Optimizer> optimizers, const DataParallelOptions& options)
    : world_(world), exchange_(exchange), model_(model), optimizers_(std::move(optimizers)), options_(options) {
  list_parameters();
  make_new_plan();
  require_memory_for(world_, options_, plan_);
  shard_parameters(exchange_.programs_world(), world_, plan_, parameters_);
}

Synchroniser::~Synchroniser() = default;

void Synchroniser::list_parameters() {
  std::vector<size_t> sizes;
  for (const Optimizer& optimizer : optimizers_) sizes.push_back(optimizer.parameters().size());
  if (sizes == optimizer_sizes_) return;
  syncs_.clear();
  parameters_ = parameters_of(model_, optimizers_);
  optimizer_sizes_ = std::move(sizes);
  facts_of_plan_.clear();
}

std::vector<uint8_t> Synchroniser::changeable_facts() const {
  std::vector<uint8_t> facts{plan_.dgc && step_ >= plan_.dgc->begin_step};
  for (const SyncedParameter& parameter : parameters_) {
    const Variable& variable = parameter.variable;
    facts.push_back(variable.requires_grad() ? 1 : 0);
    if (parameter.optimizer && variable.is_sparse())
      facts.push_back(parameter.optimizer->updates_every_row(variable) ? 1 : 0);
  }
  return facts;
}

void Synchroniser::make_new_plan() {
  plan_ = make_plan(options_, facts_of(parameters_, optimizers_), world_.size(), step_, hardware_of(world_));
}

void Synchroniser::rebuild() {
  make_new_plan();
  ++plan_number_;
  syncs_.clear();
  for (SyncedParameter& parameter : parameters_) parameter.control.reset();
  shard_parameters(exchange_.programs_world(), world_, plan_, parameters_);
  // Until a backward has shown better, gradients are expected in the reverse of the parameters' order.
  std::unordered_map<std::string_view, size_t> learned;
  for (const std::string& name : gradient_order_) learned.emplace(name, learned.size());
  std::vector<size_t> order(parameters_.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto learned_place = [&](size_t i) {
    return learned.contains(parameters_[i].name) ? learned.at(parameters_[i].name) : learned.size();
  };
  std::ranges::stable_sort(order, {}, learned_place);

  std::map<std::string_view, std::vector<size_t>> by_strategy;
  is_learning_order_ = false;
  for (int64_t position = 0; const size_t i : order) {
    SyncedParameter& parameter = parameters_[i];
    if (parameter.optimizer && parameter.variable.requires_grad()) {
      require(!autograd::GradientControl::exists_for(parameter.variable),
              "DataParallel: another DataParallel trains {} already; give it to one's optimizer", parameter.name);
      parameter.control = std::make_unique<autograd::GradientControl>(parameter.variable, context_.gate);
      parameter.put_gradient({});
      is_learning_order_ |= world_.size() > 1 && !parameter.variable.is_sparse() && !learned.contains(parameter.name);
    }
    if (!plan_.parameters[i].shares_memory) keep_half_copy(parameter.variable.value());
    parameter.owner = plan_.placements[i].owner;
    parameter.position = position++;
    parameter.slice = {};
    parameter.changes = {};
    by_strategy[plan_.placements[i].strategy->name].push_back(i);
  }

  sync_of_.resize(parameters_.size());
  for (const auto& [name, indices] : by_strategy) {
    ParameterSync::Members members;
    for (const size_t i : indices) members.push_back(&parameters_[i]);
    syncs_.push_back(plan_.placements[indices[0]].strategy->make(context_, std::move(members)));
    syncs_.back()->adopt_state();
    for (const size_t i : indices) sync_of_[i] = syncs_.back().get();
  }
  facts_of_plan_ = changeable_facts();
}

void Synchroniser::prepare(int64_t step) {
  step_ = step;
  has_updated_ = false;
  for (const SyncedParameter& parameter : parameters_) {
    if (!parameter.control) parameter.put_gradient({});
  }
  require_no_gradients();
  list_parameters();
  if (changeable_facts() != facts_of_plan_) rebuild();
}

void Synchroniser::begin_step(std::span<const Batch> parts) {
  for (const auto& sync : syncs_) sync->begin_step(parts);
}

Synchroniser::Collecting::Collecting(Synchroniser& synchroniser) : outer_(collecting_synchroniser) {
  if (!synchroniser.is_collecting_) synchroniser.require_no_gradients();
  synchroniser.is_collecting_ = true;
  collecting_synchroniser = &synchroniser;
}

Synchroniser::Collecting::~Collecting() { collecting_synchroniser = outer_; }

bool Synchroniser::admits_gradient() const {
  if (collecting_synchroniser != nullptr) return collecting_synchroniser == this;
  require(
      !is_collecting_,
      "a gradient cannot be changed after step.backward, because the ranks may be summing it already. Give a penalty "
      "to step.backward as another loss term, or call step.reduce_gradients() first");
  return true;
}

void Synchroniser::require_no_gradients() const {
  for (const SyncedParameter& parameter : parameters_) {
    require(parameter.own_form() == GradientForm::absent,
            "{} has a gradient that has not come through step.backward, and that no step would count. Give its loss to "
            "step.backward as another term, or drop it with zero_grad()",
            parameter.name);
  }
}

void Synchroniser::drop_stray_gradients() {
  if (is_collecting_) return;
  for (const SyncedParameter& parameter : parameters_) parameter.put_gradient({});
}

void Synchroniser::expect_last_backward() {
  // Beside sharded parameters the buckets are small, and a rank that waited for one could not serve its peers.
  if (world_.size() > 1 && world_.overlaps() && !plan_.shards_parameters()) buckets_.overlap_next_backward();
  for (const auto& sync : syncs_) sync->expect_last_backward();
}

void Synchroniser::begin_backward(int group, bool is_last_of_group) {
  for (const auto& sync : syncs_) sync->begin_backward(group, is_last_of_group);
}

void Synchroniser::end_backward() {
  for (const auto& sync : syncs_) sync->end_backward();
}

void Synchroniser::end_group() {
  const Collecting collecting(*this);
  for (SyncedParameter& parameter : parameters_)
    parameter.step.form = std::max(parameter.step.form, parameter.own_form());
  for (const auto& sync : syncs_) sync->end_group();
}

void Synchroniser::reduce(bool whole) {
  is_collecting_ = false;
  for (const auto& sync : syncs_) sync->await_peers();
  buckets_.finish();  // First, because ranks differ in how many sums they have started.
  // In a reproducible run, a norm that decides the weights must not be added up from slices that depend on the ranks.
  const auto clips_norm = [](const Optimizer& optimizer) {
    return optimizer.clipping().global_norm > 0 || optimizer.clipping().norm > 0;
  };
  const bool needs_exact_norms = !whole && plan_.groups > 0 && std::ranges::any_of(optimizers_, clips_norm);
  for (const auto& sync : syncs_) needs_exact_norms ? sync->reduce_for_exact_norms() : sync->reduce(whole);
  if (is_learning_order_) learn_order();
}

// Orders the parameters by their mean place among the ranks' arrivals. The next step's buckets follow that.
void Synchroniser::learn_order() {
  const int64_t count = std::ssize(parameters_);
  std::vector<int64_t> places;
  for (const SyncedParameter& parameter : parameters_) places.push_back(parameter.step.arrival.value_or(count));
  all_reduce(world_, Tensor::wrap<int64_t>(places));
  std::vector<size_t> order;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].control && !parameters_[i].variable.is_sparse()) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(places[i], parameters_[i].position); });
  const auto is_used = [](const SyncedParameter& parameter) { return parameter.step.form != GradientForm::absent; };
  std::array<uint8_t, 1> has_run_backward{std::ranges::any_of(parameters_, is_used)};
  all_reduce(world_, Tensor::wrap<uint8_t>(has_run_backward), ReduceOp::max);
  if (has_run_backward[0] == 0) return;
  gradient_order_.clear();
  for (const size_t i : order) gradient_order_.push_back(parameters_[i].name);
  facts_of_plan_.clear();
}

std::vector<bool> Synchroniser::uses() const {
  std::vector<bool> uses;
  for (const SyncedParameter& parameter : parameters_) uses.push_back(parameter.step.form != GradientForm::absent);
  return uses;
}

std::vector<Tensor> Synchroniser::norm_terms() const {
  std::vector<Tensor> terms;
  for (size_t i = 0; i < parameters_.size(); ++i) terms.push_back(sync_of_[i]->norm_terms(parameters_[i]));
  return terms;
}

std::vector<double> Synchroniser::measured_squares() const {
  std::vector<double> squares;
  for (const SyncedParameter& parameter : parameters_) squares.push_back(parameter.step.squared_norm.value_or(0));
  return squares;
}

void Synchroniser::expose_sums(const std::vector<bool>& used, double scale) {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (used[i]) parameters_[i].put_gradient(scaled_in_place(parameters_[i].step.sum, scale));
  }
}

void Synchroniser::take_back_sums() {
  for (SyncedParameter& parameter : parameters_) {
    parameter.step.form = parameter.own_form();
    parameter.step.sum = parameter.take_gradient();
    if (auto* sparse = std::get_if<SelectedRows>(&parameter.step.sum)) *sparse = merge_rows(*sparse);
  }
}

// There is a stage for each bucket whose all-gather can run during the next stages, and one for the rest.
std::vector<Synchroniser::UpdateStage> Synchroniser::begin_update(const std::vector<bool>& used) {
  const std::vector<Bucket*> early = buckets_.gathered_early();
  std::vector<UpdateStage> stages(early.size() + 1);
  std::unordered_map<const SyncedParameter*, UpdateStage*> stage_of;
  for (size_t i = 0; i < stages.size(); ++i) {
    stages[i].gradients.resize(optimizers_.size());
    stages[i].places.resize(optimizers_.size());
    if (i == early.size()) break;
    stages[i].gathered = early[i];
    for (const SyncedParameter* member : early[i]->members()) stage_of[member] = &stages[i];
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    SyncedParameter& parameter = parameters_[i];
    if (!used[i] || !parameter.control) continue;
    UpdateStage& stage = stage_of.contains(&parameter) ? *stage_of.at(&parameter) : stages.back();
    stage.gradients[*parameter.optimizer_number].push_back(sync_of_[i]->begin_update(parameter, step_));
    stage.places[*parameter.optimizer_number].push_back(i);
  }
  return stages;
}

void Synchroniser::update(const Totals& totals) {
  const RecordEvent scope("update", EventType::update);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const SyncedParameter& parameter = parameters_[i];
    if (totals.used[i] && !parameter.control)
      parameter.put_gradient(scaled_in_place(parameter.step.sum, totals.gradient_scale));
    if (totals.used[i] && parameter.control) parameter.changes.before_update(parameter);
  }
  for (UpdateStage& stage : begin_update(totals.used)) {
    for (size_t i = 0; i < optimizers_.size(); ++i) {
      for (size_t j = 0; j < stage.places[i].size(); ++j)
        stage.gradients[i][j].squared_norm = totals.squared_norms[stage.places[i][j]];
      // The bits of a norm or of a matrix product depend on the threads.
      const OneThread alone(plan_.groups > 0 && optimizers_[i].rule().needs_whole_tensors);
      optimizers_[i].apply(stage.gradients[i], totals.gradient_scale, totals.norm);
      // All stages are one step of the schedule.
      if (stage.gathered != nullptr) optimizers_[i].set_steps(optimizers_[i].steps() - 1);
    }
    if (stage.gathered != nullptr) stage.gathered->start_gathering_weights();
  }
  publish();
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (totals.used[i] && parameters_[i].control) parameters_[i].changes.after_update(parameters_[i]);
  }
}

void Synchroniser::publish() {
  for (const auto& sync : syncs_) sync->publish();
  has_updated_ = true;
}

void Synchroniser::end_step() noexcept {
  is_collecting_ = false;
  buckets_.reset();
  for (const auto& sync : syncs_) sync->end_step();
  for (SyncedParameter& parameter : parameters_) {
    parameter.step = {};
    if (parameter.control || !has_updated_) parameter.put_gradient({});
  }
}

void Synchroniser::list_state(StateTensors& tensors) const {
  for (const auto& sync : syncs_) sync->list_state(tensors);
}

void Synchroniser::load_state(int64_t step, std::vector<std::string> order, const StoredTensors& stored) {
  gradient_order_ = std::move(order);
  facts_of_plan_.clear();
  prepare(step);
  Receivers receivers;
  for (const auto& sync : syncs_) sync->load_state(stored, receivers);
  stored.read(receivers);
  for (const auto& sync : syncs_) sync->adopt_state();
}

}  // namespace paddle_dp
