#pragma once

#include <filesystem>

#include <paddle_dp/safetensors.h>

#include "models/networks/gpt.h"

// A GPT's weights and shape on disk. One with GPT-2's choices is stored as Hugging Face's `transformers` stores it.
namespace paddle_dp::models {

/// The shape in the metadata of `weights`, which came from `path`, or else in the config.json beside them, if any.
std::optional<GptShape> stored_gpt_shape(const std::filesystem::path& path, const Safetensors& weights);

/// The shape as a config.json.
std::string gpt_config(const GptShape& shape);

/// Renames and transposes stored tensors to fit `Gpt`.
void import_gpt_weights(const GptShape& shape, NamedTensors& tensors);
Safetensors export_gpt_weights(const GptShape& shape, const NamedTensors& state);

}  // namespace paddle_dp::models
