#pragma once

#include <filesystem>

#include "executor/checkpoint/manifest.h"

namespace paddle_dp {

/// A checkpoint that the ranks of one folder are writing, each on a thread that makes no collective. They meet in the
/// file system instead: a rank leaves a receipt for each file that it has finished, and the first to see all the
/// receipts writes the manifest. So no rank waits for another, and a checkpoint is whole as soon as its last file is.
class Draft {
 public:
  explicit Draft(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Once, when the draft's folder has been made.
  void begin() const;
  /// Says that a file is on the disk.
  void add_receipt(const std::string& file, uint64_t checksum) const;
  /// If all of `files` receipts are there, and no other rank has taken them, writes the manifest and returns true.
  bool try_to_finish(size_t files, stored::Manifest manifest, const std::optional<EncryptionKey>& key) const;

 private:
  std::filesystem::path receipts() const { return path_ / "receipts"; }

  std::filesystem::path path_;
};

}  // namespace paddle_dp
