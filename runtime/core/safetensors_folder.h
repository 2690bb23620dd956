#pragma once

#include <filesystem>
#include <vector>

namespace paddle_dp {

/// The files that `load_safetensors_folder` would read: the one file, or the index and then the shards, or none.
std::vector<std::filesystem::path> files_of_weights(const std::filesystem::path& folder);

}  // namespace paddle_dp
