#pragma once

#include <memory>

#include <paddle_dp/safetensors.h>

#include "runtime/base/file.h"
#include "runtime/core/cipher.h"

struct XXH3_state_s;

// Files of weights and checkpoints, which may be encrypted. Sizes and checksums are those of the plain contents.
namespace paddle_dp {

/// XXH3, 64 bits, of what has been added.
class Checksum {
 public:
  Checksum();
  void add(std::string_view bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

/// A `ReplacingFile` that encrypts if it has a key.
class StoredFileWriter {
 public:
  StoredFileWriter(const std::filesystem::path& path, const std::optional<EncryptionKey>& key);

  void write(std::string_view bytes);
  /// Returns the checksum.
  uint64_t commit();

 private:
  void write_chunk();

  ReplacingFile file_;
  Checksum checksum_;
  std::optional<Cipher> cipher_;
  std::string chunk_;
};

/// Reads a plain file, or an encrypted one, of which it gives out only bytes that it has authenticated.
class StoredFileReader {
 public:
  StoredFileReader(const std::filesystem::path& path, const std::optional<EncryptionKey>& key);
  /// Reads plain `contents` that outlive it. Messages call them `name`.
  StoredFileReader(std::string name, std::string_view contents);

  const std::string& path() const { return path_; }
  bool is_encrypted() const { return cipher_.has_value(); }
  int64_t bytes_left() const { return bytes_left_; }
  void read(void* destination, int64_t bytes);
  int64_t position() const { return size_ - bytes_left_; }
  /// These two need a file. `checksum` means nothing afterwards.
  void seek(int64_t target);
  void skip(int64_t bytes) { seek(position() + bytes); }
  /// In nanoseconds, of the file that is open, whatever has become of its path.
  int64_t modification_time() const;
  /// Of what has been read.
  uint64_t checksum() const { return checksum_.value(); }

 private:
  void read_stored(char* destination, int64_t bytes);
  void read_chunk();

  std::string path_;
  FileDescriptor file_;
  std::string_view unread_;  // Without a file.
  int64_t stored_size_ = 0, size_ = 0, stored_bytes_left_ = 0, bytes_left_ = 0;
  Checksum checksum_;
  std::optional<Cipher> cipher_;
  std::string chunk_;
  int64_t used_of_chunk_ = 0;
};

/// The header of a safetensors file.
struct SafetensorsIndex {
  struct Entry {
    std::string name;
    DType dtype;
    Shape shape;
  };
  /// In the order in which their bytes follow the header.
  std::vector<Entry> entries;
  decltype(Safetensors::metadata) metadata;
};

/// Reads and checks the header, and leaves the file at the first tensor.
SafetensorsIndex read_safetensors_index(StoredFileReader& file);
Safetensors read_safetensors(StoredFileReader& file);

/// A safetensors file before it is written: its header, and the tensors whose bytes follow, in order.
struct SafetensorsLayout {
  std::string header;
  std::vector<Tensor> tensors;
  std::vector<std::string> names;
};

SafetensorsLayout lay_out_safetensors(const Safetensors& contents);
void write_safetensors(const std::function<void(std::string_view)>& write, const Safetensors& contents);
inline void write_safetensors(StoredFileWriter& file, const Safetensors& contents) {
  write_safetensors(std::bind_front(&StoredFileWriter::write, &file), contents);
}

}  // namespace paddle_dp
