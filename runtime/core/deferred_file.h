#pragma once

#include <paddle_dp/safetensors.h>

namespace paddle_dp {

/// As `load_safetensors`, but tensors of several axes are deferred. The file stays open until they are used or gone, so
/// it may be replaced or deleted meanwhile. If it is written to, using them throws `FileError`.
Safetensors defer_safetensors(const std::filesystem::path& path, const std::optional<EncryptionKey>& key);

}  // namespace paddle_dp
