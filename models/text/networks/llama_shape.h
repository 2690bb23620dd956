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
  /// For each layer, its sliding window, if it has one.
  std::vector<std::optional<int64_t>> windows;
};

}  // namespace paddle_dp
