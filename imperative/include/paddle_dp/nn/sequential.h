#pragma once

#include <concepts>
#include <functional>

#include <paddle_dp/module.h>

/// @file
/// Layers in a row.

namespace paddle_dp::nn {

class Sequential;

/// Any module or function from one variable to another, as one type.
class Layer : public Module {
 public:
  template <class Callable, class Plain = std::decay_t<Callable>>
  requires(!std::same_as<Plain, Layer> && std::is_invocable_r_v<Variable, const Plain&, const Variable&>)
      Layer(Callable&& callable) {  // NOLINT(bugprone-forwarding-reference-overload): the constraint leaves out copies.
    if constexpr (std::derived_from<Plain, Module>) add_child("", callable);
    if constexpr (std::derived_from<Callable, Sequential>)
      is_added_sequential_ = static_cast<Module&>(callable).just_added_.is_set;
    forward_ = std::forward<Callable>(callable);
  }
  /// Its parameters' names start with `name`.
  Layer(const std::string& name, const Layer& layer) : forward_(add_module(name, layer).forward_), name_(name) {}

  Variable operator()(const Variable& x) const { return forward_(x); }

 private:
  friend class Sequential;
  std::function<Variable(const Variable&)> forward_;
  std::string name_;
  bool is_added_sequential_ = false;  // Whether it was made from the result of `add_module` for one, or for a subclass.
};

/// Each layer is named by its position, unless it is given as `{"name", layer}`.
class Sequential : public Module {
 public:
  /// C++ reads `blocks{add_module("blocks", Sequential{})}` as a list of one layer. That one list gives another handle
  /// to the module that was added, as the same braces do for any other module.
  Sequential(std::initializer_list<Layer> layers = {});
  void append(const Layer& layer);
  Variable operator()(const Variable& x) const;

 private:
  std::shared_ptr<std::vector<Layer>> layers_;
  bool wraps_added_module_ = false;
};

}  // namespace paddle_dp::nn
