#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>
#include <paddle_dp/safetensors.h>

namespace paddle_dp {

/// State of the program's own that a checkpoint should hold. It must be the same on all ranks.
struct ExtraState {
  std::string name;
  /// Called on every rank. The tensors are copied at once.
  std::function<NamedTensors()> save;
  /// Called on resuming, with CPU tensors, if the checkpoint has any under this name.
  std::function<void(const NamedTensors&)> restore;
};

/// The parameters and buffers of a module that no `DataParallel` trains, such as a `WeightAverage`.
ExtraState extra_state(std::string name, const nn::Module& module);

/// With a `folder`, a `DataParallel` resumes from the newest whole checkpoint in it, and saves there between steps.
struct CheckpointOptions {
  /// Hosts may share it, or each have its own.
  std::filesystem::path folder{};
  /// Steps between saves; with 0, it saves only when asked to.
  int64_t every = 1000;
  /// How many of the newest checkpoints stay. So does the newest one that is known to be from before any blow-up.
  int64_t keep = 3;
  /// Handles SIGUSR1 (save) and SIGTERM (save and stop) while the `DataParallel` exists. One rank's signal is enough.
  bool on_signals = false;
  std::optional<EncryptionKey> key{};
  /// Another run's folder, or one checkpoint in it. Unless `folder` has a checkpoint, training starts from its weights,
  /// optimizer state and loss scale, at step 0 of the data and of the schedule.
  std::filesystem::path continue_from{};
  /// Whatever must not change within a run, by name. A rank or a checkpoint with other values is refused. The size,
  /// fingerprint, batch and seed of a `DataLoader` are compared without being named here.
  std::map<std::string, std::string> settings{};
  std::vector<ExtraState> extras{};
  /// Stored as the metadata of the weights, for whatever gives them their meaning, such as the names of the classes.
  decltype(Safetensors::metadata) metadata{};
  /// Whether a launcher that may start the ranks again keeps a snapshot of each step in memory, to resume from. By
  /// default it does so for a `Trainer`, and with a `folder` and either `every` or `on_signals`. Set it for any other
  /// loop that goes on from `position()`.
  std::optional<bool> in_memory{};
};

/// Collective: the weights and metadata of a checkpoint, or of the newest whole one in a folder of them. It is enough
/// that one host has it. Empty if none has. With a name, the weights are those of that companion.
std::optional<Safetensors> load_checkpoint_weights(const Communicator& world, const std::filesystem::path& path,
                                                   const std::optional<EncryptionKey>& key = {},
                                                   const std::string& companion = "");

}  // namespace paddle_dp
