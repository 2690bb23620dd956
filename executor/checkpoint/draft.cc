#include "executor/checkpoint/draft.h"

#include <fmt/core.h>

#include "runtime/core/stored_file.h"

namespace paddle_dp {

void Draft::begin() const { create_directory(receipts()); }

// A receipt is an empty folder named "<file>.<checksum>", which appears whole or not at all.
void Draft::add_receipt(const std::string& file, uint64_t checksum) const {
  create_directory(receipts() / fmt::format("{}.{}", file, checksum));
}

bool Draft::try_to_finish(size_t files, stored::Manifest manifest, const std::optional<EncryptionKey>& key) const {
  std::error_code is_taken;
  std::map<std::string, uint64_t> checksums;
  for (std::filesystem::directory_iterator receipt(receipts(), is_taken), end; !is_taken && receipt != end;
       receipt.increment(is_taken))
    checksums[receipt->path().stem()] = std::stoull(receipt->path().extension().string().substr(1));
  if (is_taken || checksums.size() != files) return false;
  const std::filesystem::path taken = path_ / "receipts.taken";
  std::filesystem::rename(receipts(), taken, is_taken);  // It succeeds for only one rank.
  if (is_taken) return false;
  remove_all(taken);

  for (const auto& [name, checksum] : checksums) {
    stored::Manifest::File& listed = *manifest.add_files();
    listed.set_name(name);
    listed.set_checksum(checksum);
  }
  StoredFileWriter file(path_ / manifest_file, key);
  file.write(seal_manifest(manifest));
  file.commit();
  return true;
}

}  // namespace paddle_dp
