#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <paddle_dp/variable.h>

namespace paddle_dp::nn {

using NamedVariables = std::vector<std::pair<std::string, Variable>>;

/// A shared handle to a tree of named parameters, buffers and further modules. Derive from it, add the parts in the
/// constructor, and give the class any `operator()`:
///
///     struct Net : nn::Module {
///       explicit Net(Generator& rng) : fc{add_module("fc", nn::Linear{784, 10, rng})} {}
///       Variable operator()(const Variable& x) const { return fc(flatten(x)); }
///       nn::Linear fc;
///     };
class Module {
 public:
  Module();

  /// In the order added, with names such as "fc.weight". One that was added twice is listed once, by its first name.
  NamedVariables named_parameters() const;
  NamedVariables named_buffers() const;
  std::vector<Variable> parameters() const;

  /// The parameters and buffers by name. The tensors are the module's own, not copies.
  NamedTensors state() const;
  /// Copies `state` in. If tensors are missing, extra, of another shape, or not finite where the module's own are, it
  /// throws a list of them all and changes nothing.
  void load_state(const NamedTensors& state) const;

  /// Moves every parameter and buffer, or converts the floating ones. Do this before the first update.
  void to(Device device) const;
  void to(DType dtype) const;

  /// A module starts in training mode, in which dropout drops and batch norm uses the batch's statistics.
  void train(bool training = true) const;
  void eval() const { train(false); }
  bool is_training() const;

  /// Stops, or resumes, gradients for all the parameters.
  void freeze(bool frozen = true) const;

 protected:
  Variable add_parameter(const std::string& name, const Tensor& value, const ParameterOptions& options = {});
  /// Ties in a parameter that exists already.
  Variable add_parameter(const std::string& name, const Variable& parameter);
  /// State that is saved and moved with the module, but not trained.
  Variable add_buffer(const std::string& name, const Tensor& value);
  /// With an empty name, the child's parts appear under their own names.
  template <class Child>
  Child add_module(const std::string& name, Child child) {
    add_child(name, child);
    return child;
  }

 private:
  struct Parts;
  void add_child(const std::string& name, const Module& child);

  std::shared_ptr<Parts> parts_;
};

}  // namespace paddle_dp::nn
