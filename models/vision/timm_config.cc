#include "models/vision/timm_config.h"

#include <fstream>

#include <nlohmann/json.hpp>
#include <paddle_dp/programs/vision/transform.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

std::vector<std::string> read_timm_config(const std::filesystem::path& init, const std::string& built) try {
  const std::filesystem::path path =
      (init.filename() == "model.safetensors" ? init.parent_path() : init) / "config.json";
  if (!is_regular_file(path)) return {};
  const nlohmann::json config = nlohmann::json::parse(std::ifstream(path));
  const std::string architecture = config.value("architecture", built);
  require<FileError>(architecture.find(built) != std::string::npos,
                     "{}: describes a {:.40}, which is not the {} that would be built", path.string(), architecture,
                     built);
  nlohmann::json options = config.value("model_args", nlohmann::json::object());
  options.emplace("global_pool", config.value("global_pool", "avg"));
  if (options["global_pool"] == "avg") options.erase("global_pool");
  // These show in the tensors' shapes, or matter only in training.
  for (const char* name :
       {"num_classes", "in_chans", "drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last"})
    options.erase(name);
  require<FileError>(options.empty(), "{}: changes the network with {:.200}, and only timm's plain {} is supported",
                     path.string(), options.dump(), built);
  const nlohmann::json inputs = config.value("pretrained_cfg", nlohmann::json::object());
  require<FileError>(inputs.value("mean", imagenet_mean) == imagenet_mean &&
                         inputs.value("std", imagenet_deviation) == imagenet_deviation,
                     "{}: standardises pixels with other means or deviations than ImageNet's, which are the only "
                     "ones supported",
                     path.string());
  const nlohmann::json names = config.value("label_names", nlohmann::json());
  return names.is_array() ? names.get<std::vector<std::string>>() : std::vector<std::string>{};
} catch (const nlohmann::json::exception& error) {
  fail<FileError>("{}: its config.json cannot be used: {:.200}", init.string(), error.what());
}

}  // namespace paddle_dp::models
