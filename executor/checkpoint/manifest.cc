#include "executor/checkpoint/manifest.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

uint64_t checksum_of(const stored::Envelope& envelope) {
  return XXH3_64bits_withSeed(envelope.manifest().data(), envelope.manifest().size(), envelope.format_version());
}

}  // namespace

std::string seal_manifest(const stored::Manifest& manifest) {
  stored::Envelope envelope;
  envelope.set_format_version(checkpoint_format_version);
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
                             "{}/{}: does not match its checksum", path, manifest_file);
  require<NewerFormat>(envelope.format_version() <= checkpoint_format_version,
                       "{}: has format version {}, and this paddle-dp reads up to {}; use a newer one", path,
                       envelope.format_version(), checkpoint_format_version);
  stored::Manifest manifest;
  require<DamagedCheckpoint>(manifest.ParseFromString(envelope.manifest()), "{}: has no valid manifest", path);
  return manifest;
}

}  // namespace paddle_dp
