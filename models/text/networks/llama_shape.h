#pragma once

#include "models/text/networks/config.h"

namespace paddle_dp {

/// What the config.json of a Llama, Mistral or Qwen2 asks for.
struct LlamaShape {
  explicit LlamaShape(const Config& config);

  int64_t vocabulary, positions, depth, width, hidden_width;
  int64_t heads, key_heads, head_width;
  double epsilon;
  ActivationFunction activation;
  bool ties_head;
  bool has_input_bias, has_output_bias, has_feed_forward_bias;
  /// Of the rotary positions, after any scaling.
  Tensor frequencies;
  /// Of the attention's scores.
  double scale = 1;
  /// A query sees this many keys, its own among them, in the layers that `has_window` marks.
  int64_t window = INT64_MAX;
  std::vector<bool> has_window;
};

}  // namespace paddle_dp
