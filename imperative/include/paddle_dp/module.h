#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <paddle_dp/variable.h>

namespace paddle_dp::nn {

using NamedVariables = std::vector<std::pair<std::string, Variable>>;

/// In data-parallel training, each copy of a module sees other samples. This says how the copies of a buffer that the
/// forward pass writes become one again after an applied step. After a skipped step, such a buffer is as it was before.
enum class BufferMerge : uint8_t {
  none,   ///< All copies stay equal by themselves, and it is an error if they do not.
  first,  ///< The copy that has seen the start of the batch.
  mean,   ///< Their mean, weighted by their samples.
  sum,    ///< The old value plus what each copy has added to it, as for a counter.
  min,
  max
};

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
  /// For the parameters and buffers that were added more than once: each later name, with the first.
  std::map<std::string, std::string> tied_names() const;
  /// The buffers that were added with a merge other than `none`.
  std::vector<std::pair<Variable, BufferMerge>> merged_buffers() const;

  /// The parameters and buffers by name. The tensors are the module's own, not copies. This and `load_state` throw
  /// for a model with a keyed table, whose rows they would miss: `save_model` and `load_model` take any model.
  NamedTensors state() const;
  /// Copies `tensors` in. If some are missing, extra, of another shape, or not finite where the module's own are, it
  /// throws a list of them all and changes nothing. A tied weight may come under any of its names, or under several
  /// with equal values.
  void load_state(const NamedTensors& tensors) const;
  /// The same two, for all but the keyed tables.
  NamedTensors dense_state() const;
  void load_dense_state(const NamedTensors& tensors) const;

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
  Variable add_buffer(const std::string& name, const Tensor& value, BufferMerge merge = BufferMerge::none);
  /// With an empty name, the child's parts appear under their own names.
  template <class Child>
  Child add_module(const std::string& name, Child child) {
    add_child(name, child);
    static_cast<Module&>(child).just_added_.is_set = true;
    return child;
  }

 private:
  friend class EvaluationMode;
  friend class Layer;
  friend struct ModuleAccess;
  struct Parts;
  void add_child(const std::string& name, const Module& child);

  // Marks the handle that `add_module` returns, but no copy of it; see the constructor of `Sequential`.
  struct JustAdded {
    JustAdded() = default;
    JustAdded(const JustAdded& /*other*/) {}
    JustAdded(JustAdded&&) = default;
    JustAdded& operator=(const JustAdded& /*other*/) { return *this; }
    ~JustAdded() = default;
    bool is_set = false;
  };

  std::shared_ptr<Parts> parts_;
  JustAdded just_added_;
};

/// While one exists, a model is in evaluation mode. Afterwards each module in it is back in the mode that it had, so a
/// batch norm that was frozen with `eval()` stays frozen.
class EvaluationMode {
 public:
  explicit EvaluationMode(const Module& model);
  ~EvaluationMode();
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;

 private:
  std::vector<Module> were_training_;
};

}  // namespace paddle_dp::nn
