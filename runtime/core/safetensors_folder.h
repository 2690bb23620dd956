#pragma once

#include <filesystem>
#include <vector>

#include <paddle_dp/safetensors.h>

namespace paddle_dp {

/// The files that `load_safetensors_folder` would read: the one file, or the index and then the shards, or none.
std::vector<std::filesystem::path> files_of_weights(const std::filesystem::path& folder);

/// As `load_safetensors_folder`, with each file as in `defer_safetensors`.
Safetensors defer_safetensors_folder(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key);

}  // namespace paddle_dp
