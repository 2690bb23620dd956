#include "executor/sync/state_layout.h"

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

constexpr const char* residual_name = "residual";

std::string state_key(const SyncedParameter& parameter, const std::string& state_name) {
  return parameter.name + '.' + state_name;
}

// Of a tensor with a row for each rank.
std::string dgc_key(const SyncedParameter& parameter, const std::string& state_name) {
  return state_key(parameter, "dgc_" + state_name);
}

ParameterState state_of(const SyncedParameter& parameter) {
  return parameter.optimizer ? parameter.optimizer->state_of(parameter.variable) : ParameterState{};
}

void store(const SyncedParameter& parameter, ParameterState state, const StateLayout& layout) {
  const bool is_ordinary = !layout.residual && (layout.slice.is_whole() || parameter.optimizer->rule().state.empty());
  state.layout = is_ordinary ? std::any() : layout;
  parameter.optimizer->set_state(parameter.variable, std::move(state));
}

// Each rank takes its own row. On another number of ranks it takes the mean row: the weights move by the mean of what
// the ranks send, so that shares out what was held back.
Receiver keeping_own_row(const Communicator& world, const Shape& shape, const Tensor& target) {
  const auto row = [=](int64_t rank) { return TensorSlice::elements(rank * shape[1], shape[1]); };
  if (shape[0] == world.size()) return keeping(shape, {row(world.rank()), target});
  target.fill(0);
  return [=](const SlicedValues& piece) {
    const Tensor values = piece.values.reshape({-1}).to(target.device());
    for (int64_t done = 0; done < values.numel();) {
      const int64_t column = (piece.slice.first + done) % shape[1];
      const Tensor total = TensorSlice::elements(column, std::min(shape[1] - column, values.numel() - done)).of(target);
      total.copy_from((total + values.slice(0, done, total.numel()) / static_cast<double>(shape[0])).value());
      done += total.numel();
    }
  };
}

}  // namespace

StateLayout StateLayout::of(const ParameterState& state) {
  return state.layout.has_value() ? std::any_cast<StateLayout>(state.layout) : StateLayout{};
}

void move_state_to_slices(const Communicator& world, std::span<SyncedParameter* const> members) {
  // Every rank moves the state of the same parameters, whether or not its own slice of them changes.
  std::vector<uint8_t> moves;
  for (const SyncedParameter* member : members)
    moves.push_back(StateLayout::of(state_of(*member)).slice != member->slice ? 1 : 0);
  all_reduce(world, Tensor::wrap<uint8_t>(moves), ReduceOp::max);
  bool has_moved = false;
  for (size_t i = 0; i < members.size(); ++i) {
    const SyncedParameter& member = *members[i];
    if (moves[i] == 0 || !member.optimizer) continue;
    ParameterState state = state_of(member);
    for (Tensor& tensor : state.tensors)
      tensor = reslice(world, member.variable.shape(), {StateLayout::of(state).slice, tensor}, member.slice,
                       tensor.device());
    has_moved |= !state.tensors.empty();
    store(member, std::move(state), {member.slice});
  }
  if (has_moved) empty_cache(world.device());
}

void end_compression(const Communicator& world, const SyncedParameter& parameter) {
  const ParameterState state = state_of(parameter);
  const Tensor held_back = StateLayout::of(state).residual;
  if (!held_back) return;
  all_reduce(world, held_back, ReduceOp::mean);
  const Tensor& weight = parameter.variable.value();
  weight.copy_from((weight + held_back.reshape(weight.shape())).value());
  for (const Tensor& tensor : state.tensors) all_reduce(world, tensor, ReduceOp::mean);
  store(parameter, state, {});
}

void list_optimizer_state(const Communicator& world, const SyncedParameter& parameter, StateTensors& tensors) {
  const ParameterState state = state_of(parameter);
  const StateLayout layout = StateLayout::of(state);
  const auto add = [&](const std::string& state_name, const Tensor& own) {
    if (!layout.residual) {
      tensors[state_key(parameter, state_name)] = {.shape = parameter.variable.shape(),
                                                   .own = {layout.slice, own},
                                                   .changes = parameter.changes.rows(parameter)};
      return;
    }
    const TensorSlice row = TensorSlice::elements(world.rank() * own.numel(), own.numel());
    tensors[dgc_key(parameter, state_name)] = {{world.size(), own.numel()}, {row, own.reshape({own.numel()})}};
  };
  for (size_t i = 0; i < state.tensors.size(); ++i) add(parameter.optimizer->rule().state[i], state.tensors[i]);
  if (layout.residual) add(residual_name, layout.residual);
}

void load_optimizer_state(const Communicator& world, const SyncedParameter& parameter, const StoredTensors& stored,
                          Receivers& receivers) {
  ParameterState state{state_of(parameter).steps};
  if (state.steps == 0) return;
  const Variable& variable = parameter.variable;
  const bool is_of_each_rank = stored.entries.contains(dgc_key(parameter, residual_name));
  StateLayout layout{is_of_each_rank ? TensorSlice{} : parameter.slice};
  const auto room_for = [&](const std::string& state_name) {
    const std::string key = is_of_each_rank ? dgc_key(parameter, state_name) : state_key(parameter, state_name);
    const auto found = stored.entries.find(key);
    const Shape shape = found != stored.entries.end() ? found->second.shape : Shape{-1};
    require(is_of_each_rank ? shape.rank() == 2 && shape[1] == variable.value().numel() : shape == variable.shape(),
            "its optimizer has no {} for a parameter of shape {}", key, variable.shape());
    Tensor room = Tensor::empty(layout.slice.shape_in(variable.shape()), variable.dtype(), variable.device());
    receivers[key] = is_of_each_rank ? keeping_own_row(world, shape, room) : keeping(shape, {layout.slice, room});
    return room;
  };
  for (const std::string& state_name : parameter.optimizer->rule().state) state.tensors.push_back(room_for(state_name));
  if (is_of_each_rank) layout.residual = room_for(residual_name).reshape({-1});
  store(parameter, std::move(state), layout);
}

}  // namespace paddle_dp
