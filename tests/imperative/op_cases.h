#pragma once

#include <functional>
#include <string>
#include <vector>

#include <paddle_dp/variable.h>

namespace paddle_dp::test {

using Inputs = std::vector<Variable>;

/// One use of an op, on random inputs of these shapes.
struct OpCase {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Variable(const Inputs&)> op;
  bool has_second_derivative = true;
};

/// Every differentiable op appears here, and so is checked against finite differences and in every floating type.
std::vector<OpCase> op_cases();

}  // namespace paddle_dp::test
