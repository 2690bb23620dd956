#pragma once

#include <array>
#include <cstdint>
#include <filesystem>

#include <paddle_dp/error.h>

namespace paddle_dp {

/// An AES-256 key for weights and checkpoints.
struct EncryptionKey {
  /// From a file of 64 hexadecimal digits, or of 32 raw bytes. Throws `FileError`.
  static EncryptionKey load(const std::filesystem::path& path);

  std::array<uint8_t, 32> bytes{};
};

/// A file that needs a key, or another one than was given.
class KeyError : public FileError {
 public:
  using FileError::FileError;
};

}  // namespace paddle_dp
