#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace paddle_dp::models {

/// Reads the config.json that timm saves beside a model.safetensors, if `init` is that file or its folder, and returns
/// the class names that it lists, if any. Throws `FileError` unless it describes the network `built`: some of timm's
/// networks, such as resnetblur50, have the tensors of one of ours and compute something else with them.
std::vector<std::string> read_timm_config(const std::filesystem::path& init, const std::string& built);

}  // namespace paddle_dp::models
