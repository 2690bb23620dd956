#pragma once

#include <filesystem>

#include <paddle_dp/safetensors.h>

#include "models/networks/gpt.h"

// A GPT's weights and shape on disk. One with GPT-2's choices is stored as Hugging Face's `transformers` stores it.
namespace paddle_dp::models {

struct GptConfig {
  GptShape shape;
  /// The whole config.json, to be saved again with what this program does not read, such as the special tokens.
  std::string text;
};

/// The config in the metadata of `weights`, which came from `path`, or else in the config.json beside them, if any.
std::optional<GptConfig> stored_gpt_config(const std::filesystem::path& path, const Safetensors& weights);

/// The shape as a config.json.
std::string gpt_config(const GptShape& shape);

/// Renames and transposes stored tensors to fit `Gpt`. Throws if it would have to ignore one that matters.
void import_gpt_weights(const GptShape& shape, NamedTensors& tensors);
NamedTensors export_gpt_weights(const GptShape& shape, const NamedTensors& state);

}  // namespace paddle_dp::models
