#include "runtime/core/safetensors_folder.h"

#include <set>

#include <nlohmann/json.hpp>
#include <paddle_dp/safetensors.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/core/deferred_file.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {
namespace {

constexpr const char* whole_file_name = "model.safetensors";
constexpr const char* index_file_name = "model.safetensors.index.json";

// The shard of each tensor. It is empty without an index.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& folder) {
  const std::filesystem::path index = folder / index_file_name;
  if (!exists(index)) return {};
  try {
    auto shards =
        nlohmann::json::parse(read_small_file(index)).at("weight_map").get<std::map<std::string, std::string>>();
    require<FileError>(!shards.empty(), "{}: lists no tensors", index.string());
    for (const auto& [tensor, shard] : shards) {
      require<FileError>(shard.find('/') == std::string::npos && shard.ends_with(".safetensors"),
                         "{}: names the shard '{:.200}', which is not a safetensors file beside it", index.string(),
                         shard);
    }
    return shards;
  } catch (const nlohmann::json::exception& error) {
    fail<FileError>("{}: is damaged: {:.200}", index.string(), error.what());
  }
}

std::set<std::string> shard_names(const std::map<std::string, std::string>& index) {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : index) names.insert(shard);
  return names;
}

[[noreturn]] void explain_missing_weights(const std::filesystem::path& folder) {
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json", "model_state.pdparams"}) {
    require<FileError>(
        !exists(folder / name),
        "{}: has its weights only as {}, and pickled files are not read. Download the model's "
        "model.safetensors too, or load it in Python and write it with save_pretrained, which gives safetensors",
        folder.string(), name);
  }
  require<FileError>(!exists(folder / "adapter_config.json"),
                     "{}: holds a LoRA adapter, and no whole model. Give its model as --init and this as --adapter",
                     folder.string());
  fail<FileError>("{}: has neither {} nor {}", folder.string(), whole_file_name, index_file_name);
}

std::vector<NamedTensors> cut_into_shards(const NamedTensors& tensors, int64_t shard_bytes) {
  std::vector<NamedTensors> shards(1);
  int64_t filled = 0;
  for (const auto& [name, tensor] : tensors) {
    if (filled > 0 && filled + tensor.bytes() > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back()[name] = tensor;
    filled += tensor.bytes();
  }
  return shards;
}

}  // namespace

std::vector<std::filesystem::path> files_of_weights(const std::filesystem::path& folder) {
  if (exists(folder / whole_file_name)) return {folder / whole_file_name};
  std::vector<std::filesystem::path> files;
  for (const std::string& name : shard_names(read_shard_index(folder))) files.push_back(folder / name);
  if (!files.empty()) files.insert(files.begin(), folder / index_file_name);
  return files;
}

Safetensors load_safetensors_folder(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key) {
  Safetensors all = defer_safetensors_folder(folder, key);
  for (auto& [name, tensor] : all.tensors) tensor = with_memory(tensor);
  return all;
}

Safetensors defer_safetensors_folder(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key) {
  if (exists(folder / whole_file_name)) return defer_safetensors(folder / whole_file_name, key);
  const std::map<std::string, std::string> index = read_shard_index(folder);
  if (index.empty()) explain_missing_weights(folder);
  const std::set<std::string> names = shard_names(index);
  for (const std::string& name : names) {
    require<FileError>(exists(folder / name), "{}: lacks the shard {}, which {} lists; download or copy that file too",
                       folder.string(), name, index_file_name);
  }
  Safetensors all;
  for (const std::string& name : names) {
    Safetensors shard = defer_safetensors(folder / name, key);
    for (const auto& [tensor, value] : shard.tensors) {
      if (const auto listed = index.find(tensor); listed != index.end() && listed->second == name)
        all.tensors[tensor] = value;
    }
    all.metadata.merge(shard.metadata);
  }
  for (const auto& [tensor, shard] : index) {
    require<FileError>(all.tensors.contains(tensor),
                       "{}: lacks the tensor {}, which {} places there; download the model again",
                       (folder / shard).string(), tensor, index_file_name);
  }
  return all;
}

void save_safetensors_folder(const std::filesystem::path& folder, const Safetensors& contents, int64_t shard_bytes,
                             const std::optional<EncryptionKey>& key) {
  std::set<std::string> replaced = shard_names(read_shard_index(folder));
  const std::vector<NamedTensors> shards = cut_into_shards(contents.tensors, shard_bytes);
  if (shards.size() == 1) {
    save_safetensors(folder / whole_file_name, contents, key);
    replaced.erase(whole_file_name);
    std::filesystem::remove(folder / index_file_name);
  } else {
    nlohmann::json index;
    int64_t total_bytes = 0;
    for (size_t i = 0; i < shards.size(); ++i) {
      std::string name = fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
      while (replaced.contains(name)) name.insert(name.rfind('.'), "-new");
      save_safetensors(folder / name, {shards[i], contents.metadata}, key);
      for (const auto& [tensor, value] : shards[i]) {
        index["weight_map"][tensor] = name;
        total_bytes += value.bytes();
      }
    }
    index["metadata"]["total_size"] = total_bytes;
    replace_file(folder / index_file_name, index.dump(2));
    replaced.insert(whole_file_name);
  }
  for (const std::string& name : replaced) std::filesystem::remove(folder / name);
}

}  // namespace paddle_dp
