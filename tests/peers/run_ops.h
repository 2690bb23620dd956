// What the tables of ops in run_ops_*.cc share with the program that serves them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <paddle_dp/module.h>
#include <paddle_dp/ops.h>

namespace paddle_dp::test {

/// The arguments of one call. Inputs are named "0", "1", ..., and options have the names of the headers.
struct Call {
  /// These hold nothing if the argument was not given.
  Variable operator[](int input) const { return variable(std::to_string(input)); }
  Tensor tensor(const std::string& name) const { return variable(name).value(); }
  Variable variable(const std::string& name) const;

  Operand operand(int input) const;
  std::vector<Variable> inputs() const;
  bool has(const std::string& name) const { return numbers.contains(name); }
  Scalar number(const std::string& name) const { return numbers.at(name).at(0); }
  std::vector<int64_t> integers(const std::string& name) const;
  int64_t integer(const std::string& name) const { return integers(name).at(0); }
  int axis() const { return static_cast<int>(integer("axis")); }
  double real(const std::string& name) const { return number(name).real(); }
  bool flag(const std::string& name) const { return has(name) && integer(name) != 0; }
  Shape shape(const std::string& name) const { return Shape(integers(name)); }
  bool says(const std::string& name, const std::string& word) const;
  Activation activation() const { return says("activation", "relu") ? Activation::relu : Activation::none; }
  std::optional<int64_t> optional(const std::string& name) const;

  template <class Size>
  Size size(const std::string& name) const {
    const std::vector<int64_t> all = integers(name);
    if constexpr (std::same_as<Size, Size3d>) {
      return {all.at(0), all.at(1), all.at(2)};
    } else if constexpr (std::same_as<Size, Size2d>) {
      return {all.at(0), all.at(1)};
    } else {
      return all.at(0);
    }
  }

  /// Gives `layer` the state of the arguments "state.<name>", and puts its own among the `reported`.
  void load(const nn::Module& layer);

  std::map<std::string, Variable> variables;
  std::map<std::string, std::vector<Scalar>> numbers;
  std::map<std::string, std::string> words;
  /// The reply holds the gradients of these, or the values of those that take none.
  nn::NamedVariables reported;
};

/// The outputs of an op.
struct Results : std::vector<Variable> {
  Results(const Variable& one) : vector{one} {}
  Results(const Tensor& one) : vector{one} {}
  Results(std::vector<Variable> several) : vector(std::move(several)) {}
};

using OpTable = std::map<std::string, std::function<Results(Call&)>>;

OpTable tensor_ops();
OpTable network_ops();
OpTable layers();

AttentionOptions attention_options(const Call& c);
Pool2dOptions pool_options(const Call& c);
BagOptions bag_options(const Call& c);

}  // namespace paddle_dp::test
