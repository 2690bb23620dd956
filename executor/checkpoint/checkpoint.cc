#include "executor/checkpoint/checkpoint.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <xxhash.h>

#include "runtime/base/check.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

class NewerFormat : public FileError {
 public:
  using FileError::FileError;
};

uint64_t checksum_of(const stored::Envelope& envelope) {
  return XXH3_64bits_withSeed(envelope.manifest().data(), envelope.manifest().size(), envelope.format_version());
}

template <class Read>
auto blaming_damage(const Read& read) try {
  return read();
} catch (const KeyError&) {
  throw;
} catch (const NewerFormat&) {
  throw;
} catch (const FileError& error) {
  throw DamagedCheckpoint(error.what());
}

stored::Manifest read_manifest(const std::filesystem::path& path, const std::optional<EncryptionKey>& key,
                               bool must_be_encrypted) {
  StoredFileReader file(path, key);
  constexpr int64_t longest_manifest = 100'000'000;
  std::string bytes(std::min(file.bytes_left(), longest_manifest), '\0');
  file.read(bytes.data(), std::ssize(bytes));
  stored::Manifest manifest = open_manifest(bytes, path.parent_path());
  require<KeyError>(file.is_encrypted() || !must_be_encrypted, "{}: is not encrypted, but a key was given",
                    file.path());
  return manifest;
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

std::string seal_manifest(const stored::Manifest& manifest) {
  stored::Envelope envelope;
  envelope.set_format_version(Checkpoint::format_version);
  {
    // Otherwise a map's order may differ from rank to rank.
    google::protobuf::io::StringOutputStream text(envelope.mutable_manifest());
    google::protobuf::io::CodedOutputStream coded(&text);
    coded.SetSerializationDeterministic(true);
    require<FileError>(manifest.SerializeToCodedStream(&coded), "a checkpoint's manifest is too large to store");
  }
  envelope.set_checksum(checksum_of(envelope));
  return envelope.SerializeAsString();
}

stored::Manifest open_manifest(const std::string& bytes, const std::string& path) {
  stored::Envelope envelope;
  require<DamagedCheckpoint>(envelope.ParseFromString(bytes) && envelope.checksum() == checksum_of(envelope),
                             "{}/{}: does not match its checksum", path, Checkpoint::manifest_file);
  require<NewerFormat>(envelope.format_version() <= Checkpoint::format_version,
                       "{}: has format version {}, and this paddle-dp reads up to {}; use a newer one", path,
                       envelope.format_version(), Checkpoint::format_version);
  stored::Manifest manifest;
  require<DamagedCheckpoint>(manifest.ParseFromString(envelope.manifest()), "{}: has no valid manifest", path);
  return manifest;
}

void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const std::optional<EncryptionKey>& key) {
  stored::Manifest manifest = checkpoint.manifest;
  manifest.clear_files();
  for (const auto& [name, tensors] : checkpoint.files) {
    StoredFileWriter file(folder / name, key);
    Safetensors contents{tensors, {{"format", "pt"}}};
    if (name == Checkpoint::model_file)
      contents.metadata.insert(manifest.metadata().begin(), manifest.metadata().end());
    write_safetensors(file, contents);
    stored::Manifest::File& listed = *manifest.add_files();
    listed.set_name(name);
    listed.set_checksum(file.commit());
  }
  StoredFileWriter file(folder / Checkpoint::manifest_file, key);
  file.write(seal_manifest(manifest));
  file.commit();
  sync_folder(folder);
}

Checkpoint read_checkpoint(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key) {
  Checkpoint checkpoint{.path = folder};
  checkpoint.manifest =
      blaming_damage([&] { return read_manifest(folder / Checkpoint::manifest_file, key, key.has_value()); });
  for (auto& file : checkpoint.files)
    file.second = blaming_damage([&] { return read_listed_file(folder, file.first, checkpoint.manifest, key); });
  return checkpoint;
}

Checkpoint read_checkpoint_model(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key) {
  return blaming_damage([&] {
    Checkpoint checkpoint{.manifest = read_manifest(folder / Checkpoint::manifest_file, key, false), .path = folder};
    checkpoint.files[Checkpoint::model_file] =
        read_listed_file(folder, Checkpoint::model_file, checkpoint.manifest, key);
    return checkpoint;
  });
}

}  // namespace paddle_dp
