#include "executor/checkpoint/checkpoint.h"

#include <xxhash.h>

#include "runtime/base/check.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

uint64_t checksum_of(const stored::Envelope& envelope) {
  return XXH3_64bits_withSeed(envelope.manifest().data(), envelope.manifest().size(), envelope.format_version());
}

template <class Read>
auto blaming_damage(const Read& read) try {
  return read();
} catch (const KeyError&) {
  throw;
} catch (const FileError& error) {
  throw DamagedCheckpoint(error.what());
}

stored::Envelope read_envelope(const std::filesystem::path& path, const std::optional<EncryptionKey>& key) {
  StoredFileReader file(path, key);
  constexpr int64_t longest_manifest = 100'000'000;
  std::string bytes(std::min(file.bytes_left(), longest_manifest), '\0');
  file.read(bytes.data(), std::ssize(bytes));
  stored::Envelope envelope;
  require<FileError>(envelope.ParseFromString(bytes) && envelope.checksum() == checksum_of(envelope),
                     "{}: does not match its checksum", file.path());
  require<KeyError>(file.is_encrypted() || !key, "{}: is not encrypted, but a key was given", file.path());
  return envelope;
}

NamedTensors read_listed_file(const std::filesystem::path& folder, const std::string& name,
                              const stored::Manifest& manifest, const std::optional<EncryptionKey>& key) {
  StoredFileReader file(folder / name, key);
  NamedTensors tensors = read_safetensors(file).tensors;
  const auto listed = std::ranges::find(manifest.files(), name, &stored::Manifest::File::name);
  require<FileError>(listed != manifest.files().end() && listed->checksum() == file.checksum(),
                     "{}: does not match its checksum", file.path());
  return tensors;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const std::optional<EncryptionKey>& key) {
  stored::Manifest manifest = checkpoint.manifest;
  manifest.clear_files();
  for (const auto& [name, tensors] : checkpoint.files) {
    StoredFileWriter file(folder / name, key);
    write_safetensors(file, {tensors, {{"format", "pt"}}});
    stored::Manifest::File& listed = *manifest.add_files();
    listed.set_name(name);
    listed.set_checksum(file.commit());
  }
  stored::Envelope envelope;
  envelope.set_format_version(Checkpoint::format_version);
  envelope.set_manifest(manifest.SerializeAsString());
  envelope.set_checksum(checksum_of(envelope));
  StoredFileWriter file(folder / Checkpoint::manifest_file, key);
  file.write(envelope.SerializeAsString());
  file.commit();
  sync_folder(folder);
}

Checkpoint read_checkpoint(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key) {
  Checkpoint checkpoint{.path = folder};
  const stored::Envelope envelope =
      blaming_damage([&] { return read_envelope(folder / Checkpoint::manifest_file, key); });
  require<FileError>(envelope.format_version() <= Checkpoint::format_version,
                     "{}: has format version {}, and this paddle-dp reads up to {}; use a newer one", checkpoint.path,
                     envelope.format_version(), Checkpoint::format_version);
  require<DamagedCheckpoint>(checkpoint.manifest.ParseFromString(envelope.manifest()), "{}: has no valid manifest",
                             checkpoint.path);
  for (auto& file : checkpoint.files)
    file.second = blaming_damage([&] { return read_listed_file(folder, file.first, checkpoint.manifest, key); });
  return checkpoint;
}

}  // namespace paddle_dp
