#include <set>

#include <paddle_dp/module.h>
#include <paddle_dp/ops.h>

#include "imperative/autograd/node.h"
#include "imperative/autograd/part_context.h"
#include "imperative/nn/module_parts.h"
#include "runtime/base/check.h"
#include "runtime/capture/capture.h"
#include "runtime/core/deferred.h"
#include "runtime/core/finite.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Each entry expires with its module.
std::vector<std::weak_ptr<const Variable>>& thread_merged_buffers() {
  thread_local std::vector<std::weak_ptr<const Variable>> buffers;
  std::erase_if(buffers, [](const std::weak_ptr<const Variable>& buffer) { return buffer.expired(); });
  return buffers;
}

}  // namespace

std::vector<Variable> merged_buffers_of_thread() {
  std::vector<Variable> living;
  for (const std::weak_ptr<const Variable>& entry : thread_merged_buffers()) {
    if (const std::shared_ptr<const Variable> buffer = entry.lock()) living.push_back(*buffer);
  }
  return living;
}

}  // namespace paddle_dp

namespace paddle_dp::nn {
namespace {

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() &&
         (place_of(a) == place_of(b) || sum(not_equal(peek(a), peek(b).to(a.device()))).item() == 0);
}

// A mask may hold infinities.
bool brings_non_finite(const Tensor& given, const Tensor& own) {
  if (place_of(given) == place_of(own)) return false;
  return !is_finite(converted_on_use(given, own.dtype())) && (own.is_lazy() || is_finite(own));
}

void require_no_keyed_table(std::string_view function, const Module& module) {
  for (const auto& [name, parameter] : module.named_parameters()) {
    require(parameter.keyed_rows() == nullptr,
            "{}: {} is a keyed table, whose rows are no tensor; use save_model and load_model", function, name);
  }
}

}  // namespace

Module::Module() : parts_(std::make_shared<Parts>()) {}

NamedVariables Module::named_parameters() const { return parts_->list({Parts::Kind::parameter}); }
NamedVariables Module::named_buffers() const { return parts_->list({Parts::Kind::buffer}); }

std::vector<Variable> Module::parameters() const {
  std::vector<Variable> all;
  for (const auto& [name, parameter] : named_parameters()) all.push_back(parameter);
  return all;
}

std::map<std::string, std::string> Module::tied_names() const {
  std::map<std::string, std::string> tied;
  parts_->list({Parts::Kind::parameter, Parts::Kind::buffer}, &tied);
  return tied;
}

std::vector<std::pair<Variable, BufferMerge>> Module::merged_buffers() const {
  std::vector<std::pair<Variable, BufferMerge>> all;
  for (const Module& module : Parts::tree_of(*this))
    std::ranges::copy(module.parts_->merged_buffers, std::back_inserter(all));
  return all;
}

NamedTensors Module::state() const {
  require_no_keyed_table("state", *this);
  return dense_state();
}

void Module::load_state(const NamedTensors& tensors) const {
  require_no_keyed_table("load_state", *this);
  load_dense_state(tensors);
}

NamedTensors Module::dense_state() const {
  NamedTensors tensors;
  for (const auto& [name, variable] : parts_->everything()) {
    if (variable.keyed_rows() != nullptr) continue;
    require(tensors.emplace(name, variable.value()).second, "a module has two parts named '{}'", name);
  }
  return tensors;
}

void Module::load_dense_state(const NamedTensors& tensors) const {
  const NamedTensors own = dense_state();
  NamedTensors state = tensors;
  std::string misfits;
  for (const auto& [name, first_name] : tied_names()) {
    const auto given = state.extract(name);
    if (given && !are_equal(given.mapped(), state.try_emplace(first_name, given.mapped()).first->second))
      misfits += fmt::format("\n  tied in the model, but different: {} and {}", first_name, name);
  }
  for (const auto& [name, tensor] : own) {
    const auto given = state.find(name);
    if (given == state.end()) {
      misfits += fmt::format("\n  missing: {} {}", name, tensor.shape());
    } else if (given->second.shape() != tensor.shape()) {
      misfits +=
          fmt::format("\n  wrong shape: {} is {}, and the model needs {}", name, given->second.shape(), tensor.shape());
    } else if (is_floating(given->second.dtype()) != is_floating(tensor.dtype())) {
      misfits +=
          fmt::format("\n  wrong type: {} is {}, and the model needs {}", name, given->second.dtype(), tensor.dtype());
    } else if (brings_non_finite(given->second, tensor)) {
      misfits += fmt::format("\n  not finite: {} holds NaN or infinity", name);
    }
  }
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) misfits += fmt::format("\n  extra: {} {}", name, tensor.shape());
  }
  require(misfits.empty(), "the weights do not fit the model:{}", misfits);
  // The module's own tensors may come back under each other's names.
  std::set<const void*> overwritten;
  for (const auto& [name, tensor] : own) overwritten.insert(place_of(tensor));
  for (auto& [name, tensor] : state) {
    if (overwritten.contains(place_of(tensor)) && place_of(tensor) != place_of(own.at(name))) tensor = tensor.clone();
  }
  for (const auto& [name, tensor] : own) tensor.copy_from(tensor.is_lazy() ? state.at(name) : peek(state.at(name)));
}

void Module::to(Device device) const {
  for (const auto& [name, variable] : parts_->everything())
    autograd::Access::rebind(variable, deferred_or_converted(variable.value(), variable.dtype(), device));
}

void Module::to(DType dtype) const {
  require(is_floating(dtype), "a module cannot be converted to {}", dtype);
  for (const auto& [name, variable] : parts_->everything()) {
    if (!is_floating(variable.dtype())) continue;
    autograd::Access::rebind(variable, deferred_or_converted(variable.value(), dtype, variable.device()));
    autograd::Access::stands_for_float32(variable) = false;
  }
}

void Module::train(bool training) const {
  for (const Module& module : Parts::tree_of(*this)) module.parts_->training = training;
}

bool Module::is_training() const {
  if (capture::is_recording())
    capture::guard([parts = parts_, was_training = parts_->training] { return parts->training == was_training; });
  return parts_->training;
}

void Module::freeze(bool frozen) const {
  for (const Variable& parameter : parameters()) parameter.set_requires_grad(!frozen);
}

Variable Module::add_parameter(const std::string& name, const Tensor& value, const ParameterOptions& options) {
  return add_parameter(name, Variable::parameter(value, options));
}

Variable Module::add_parameter(const std::string& name, const Variable& parameter) {
  autograd::Access::parameter_node(parameter);  // Throws for anything else.
  parts_->claim(name);
  parts_->in_order.push_back({name, parameter});
  return parameter;
}

Variable Module::add_buffer(const std::string& name, const Tensor& value, BufferMerge merge) {
  parts_->claim(name);
  Variable buffer = value.contiguous();
  require(static_cast<bool>(buffer), "the buffer '{}' needs a value", name);
  autograd::Access::is_model_state(buffer) = true;
  parts_->in_order.push_back({name, buffer, Parts::Kind::buffer});
  if (merge == BufferMerge::none) return buffer;
  const Variable& kept = parts_->merged_buffers.emplace_back(buffer, merge).first;
  thread_merged_buffers().emplace_back(std::shared_ptr<const Variable>(parts_, &kept));
  return buffer;
}

void Module::add_child(const std::string& name, const Module& child) {
  if (!name.empty()) parts_->claim(name);
  parts_->in_order.push_back({.name = name, .child = child});
}

EvaluationMode::EvaluationMode(const Module& model) {
  std::ranges::copy_if(Module::Parts::tree_of(model), std::back_inserter(were_training_), &Module::is_training);
  model.eval();
}

EvaluationMode::~EvaluationMode() {
  for (const Module& module : were_training_) module.parts_->training = true;
}

}  // namespace paddle_dp::nn
