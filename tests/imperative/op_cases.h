#pragma once

#include <functional>
#include <ostream>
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
};

inline std::ostream& operator<<(std::ostream& out, const OpCase& op_case) { return out << op_case.name; }

/// Every differentiable op appears here, and so is checked against finite differences in every floating type,
/// on extreme values and on a card.
std::vector<OpCase> op_cases();

}  // namespace paddle_dp::test
