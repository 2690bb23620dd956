#pragma once

#include <optional>
#include <string>

#include <paddle_dp/encryption.h>

namespace paddle_dp {

/// The eight bytes that are stored after `contents`, so that damage shows.
std::string checksum_trailer(std::string_view contents);

/// AES-256-GCM for one file, chunk by chunk, under a key of that file's own. docs/formats.md has the layout.
class Cipher {
 public:
  static constexpr std::string_view magic = "PDP-AES1";
  static constexpr int64_t header_bytes = 64, chunk_bytes = 1 << 20, tag_bytes = 16;

  /// For a new file.
  explicit Cipher(const EncryptionKey& key);
  /// For the file at `path`, which starts with `header`. Throws `FileError`, or `KeyError` for the wrong key.
  Cipher(const std::optional<EncryptionKey>& key, std::string_view header, const std::string& path);

  const std::string& header() const { return header_; }

  /// Encrypts the next chunk in place, and appends its tag.
  void seal(std::string& chunk);
  /// The reverse. False if the chunk is not the one that was sealed in this place.
  [[nodiscard]] bool open(std::string& chunk);
  /// Makes that chunk the next to be opened.
  void go_to(uint64_t chunk) { chunks_ = chunk; }

 private:
  void derive(const EncryptionKey& key, std::string_view salt);
  bool transform(std::string& chunk, bool encrypts);

  std::string header_;
  EncryptionKey file_key_;
  uint64_t chunks_ = 0;
};

}  // namespace paddle_dp
