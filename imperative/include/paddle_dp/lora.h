#pragma once

#include <optional>

#include <paddle_dp/module.h>
#include <paddle_dp/random.h>

/// @file
/// LoRA (Hu and others, 2021). A `Linear` keeps its weight W frozen, and computes with W + (alpha / rank) B A, of which
/// only the thin matrices A and B are trained.

namespace paddle_dp::nn {

struct LoraOptions {
  int64_t rank = 8;
  /// By default the rank, so that B A is not scaled.
  std::optional<double> alpha{};
  /// The ends of the layers' names, in whole words, such as "q_proj" or "attention.out". If empty, all are taken.
  std::vector<std::string> targets{};
};

/// Whether `name` is `target`, or ends in a dot and `target`.
bool is_target(std::string_view name, std::string_view target);

/// The names of the model's `Linear` layers.
std::vector<std::string> linear_layers(const Module& model);

/// Freezes the model, and gives each targeted `Linear` the parameters "lora_A.weight" and "lora_B.weight". They start
/// as in PEFT, with B at zero, so the model's results stay as they are. Call it before you make the optimizer.
/// Throws `InvalidArgument` if a target names no `Linear`.
void add_lora(const Module& model, const LoraOptions& options, Generator& rng);

/// Whether `add_lora` has given a parameter this name.
bool is_lora_name(std::string_view name);

/// The `state` of the same model without adapters: each has been added to its weight, when that tensor is first used.
NamedTensors merged_state(const Module& model);

/// Stores a frozen float32 matrix in the 16-bit type `half`, which rounds it unless it has come from that type.
/// Products and embeddings still compute in float32, or as `Autocast` says, and widen it only for a moment.
void store_in_16_bits(const Variable& frozen, DType half);

}  // namespace paddle_dp::nn
