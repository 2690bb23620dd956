#pragma once

#include "imperative/onnx/graph.h"

namespace paddle_dp::onnx {

/// Folds batch norms and transposes into the weights before them, and drops what no output needs. A weight that has
/// several users, as a tied embedding does, stays in the file once.
void simplify(Graph& graph);

}  // namespace paddle_dp::onnx
