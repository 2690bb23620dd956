#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <paddle_dp/encryption.h>
#include <paddle_dp/tensor.h>

namespace paddle_dp {

struct Safetensors {
  NamedTensors tensors;
  std::map<std::string, std::string, std::less<>> metadata;
};

/// Reads the whole file into CPU tensors; BOOL becomes uint8. The header, of at most 100 MB, is checked against the
/// file's size before any tensor is allocated. Only an encrypted file needs `key`. Throws `FileError`.
Safetensors load_safetensors(const std::filesystem::path& path, const std::optional<EncryptionKey>& key = {});

/// Replaces the file in one step, so that a failed write leaves the old one whole. With `key`, it is
/// encrypted. Throws `FileError`.
void save_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                      const std::optional<EncryptionKey>& key = {});

/// Reads the weights of a model's folder as Hugging Face lays them out: `model.safetensors`, or else the shards that
/// `model.safetensors.index.json` lists. Throws `FileError`, with what to do if they are pickled or a shard is missing.
Safetensors load_safetensors_folder(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key = {});

/// Replaces them, with shards if there are more than `shard_bytes`. Until it has succeeded, the folder gives the old
/// weights whole. Their files are then deleted.
void save_safetensors_folder(const std::filesystem::path& folder, const Safetensors& contents, int64_t shard_bytes,
                             const std::optional<EncryptionKey>& key = {});

}  // namespace paddle_dp
