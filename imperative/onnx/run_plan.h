#pragma once

#include <array>
#include <set>

#include <paddle_dp/onnx.h>

namespace paddle_dp::onnx {

/// The sizes at which a function is traced. Where the limits allow, no two axes have the same and none is 1, since ops
/// take short cuts when sizes are equal or broadcast.
class RunPlan {
 public:
  /// Throws if the inputs' axes or the limits make no sense.
  RunPlan(const std::vector<Input>& inputs, const std::map<std::string, SizeLimits>& limits);

  std::vector<std::string> axis_names() const;
  /// In the order that `SizeRules` asks for. Each axis is once so long that no usual stride or block hides its change.
  std::vector<AxisSizes> first_runs() const;
  /// Many more sizes of these axes, on both sides of the usual multiples.
  std::vector<AxisSizes> probes(const std::set<std::string>& axes) const;

 private:
  struct Axis {
    std::string name, first_input;
    int64_t example = 0;
    SizeLimits limits{};
    /// For each entry along it, in the largest input.
    int64_t elements = 1;
    /// The first run's, the long one, and two more, of which one is odd and one even.
    std::array<int64_t, 4> sizes{};
  };

  static void choose_sizes(Axis& axis, std::set<int64_t>& used);
  AxisSizes all_at(size_t which) const;

  std::vector<Axis> axes_;
};

}  // namespace paddle_dp::onnx
