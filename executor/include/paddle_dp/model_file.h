#pragma once

#include <filesystem>
#include <optional>

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>
#include <paddle_dp/safetensors.h>

/// @file
/// Saving and loading any model, also one with keyed tables, without a rank ever holding a whole table. All three are
/// collective, are called between steps, and throw `FileError` on all ranks if a file is at fault.

namespace paddle_dp {

/// Rank 0 writes a *base*: one safetensors file with the model's weights and every row of its keyed tables. The bytes
/// do not depend on the number of ranks. Optimizer state, and the counts of ids without a row, are only in checkpoints.
void save_model(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const decltype(Safetensors::metadata)& metadata = {}, const std::optional<EncryptionKey>& key = {});

/// The same for a *delta*. Of the tables, it holds only what has changed since the last call of any of these three
/// functions, or since `CheckpointOptions::continue_from`.
void save_delta(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const decltype(Safetensors::metadata)& metadata = {}, const std::optional<EncryptionKey>& key = {});

/// Loads a base or a checkpoint, or applies a delta. Every rank must see a file; one host is enough for a checkpoint.
/// A delta that does not follow the tables as they are is refused before anything changes.
void load_model(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const std::optional<EncryptionKey>& key = {});

}  // namespace paddle_dp
