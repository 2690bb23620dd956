#pragma once

#include <set>

#include <paddle_dp/onnx.h>

#include "imperative/onnx/trace.h"

namespace paddle_dp::onnx {

/// The runs of one function, at the sizes that `SizeRules` asks for.
struct Runs {
  std::vector<std::string> axes;
  std::vector<AxisSizes> sizes;
  std::vector<TracedRun> traced;

  /// Throws unless it has the ops of the first. Constants that it has in common with that one are then kept only once.
  void add(TracedRun run);
  /// Such as "batch = 2, length = 5".
  std::string describe(size_t run) const;
};

struct Merged {
  /// It does what all runs did, at any size. Its outputs have no names yet.
  Graph graph;
  /// As in `SizeRules`, which also explains `may_guess`.
  std::set<std::string> doubtful_axes;
};
Merged merge(const Runs& runs, const std::vector<Input>& inputs, bool may_guess);

}  // namespace paddle_dp::onnx
