#include "executor/checkpoint/packed_state.h"

#include <paddle_dp/collectives.h>

#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "runtime/base/check.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

constexpr const char* packed_name = "the serialised state";

Checkpoint unpack(std::string_view bytes) {
  const std::string_view contents = bytes.substr(0, bytes.size() - sizeof(uint64_t));
  require<FileError>(bytes.substr(contents.size()) == checksum_trailer(contents), "{}: does not match its checksum",
                     packed_name);
  StoredFileReader reader(packed_name, contents);
  const NamedTensors tensors = read_safetensors(reader).tensors;
  const Tensor& manifest = tensors.at(Checkpoint::manifest_file);
  Checkpoint checkpoint{.manifest = open_manifest(std::string(manifest.data<char>(), manifest.bytes()), packed_name),
                        .path = packed_name};
  for (const auto& [key, tensor] : tensors) {
    const size_t slash = key.find('/');
    if (slash != std::string::npos) checkpoint.files[key.substr(0, slash)][key.substr(slash + 1)] = tensor;
  }
  return checkpoint;
}

}  // namespace

std::string pack_state(const Replica& replica) {
  Checkpoint checkpoint;
  copy_state(replica, &checkpoint);
  const std::string bad = first_non_finite(replica, checkpoint);
  require<Diverged>(bad.empty(), "training has diverged: after step {}, {} is not finite", replica.steps_taken, bad);
  std::string manifest = seal_manifest(checkpoint.manifest);
  NamedTensors all{{Checkpoint::manifest_file, Tensor::wrap(manifest.data(), {std::ssize(manifest)}, uint8)}};
  for (const auto& [file, tensors] : checkpoint.files) {
    for (const auto& [name, tensor] : tensors) all[fmt::format("{}/{}", file, name)] = tensor;
  }
  std::string bytes;
  write_safetensors([&](std::string_view more) { bytes += more; }, {all});
  bytes += checksum_trailer(bytes);
  return bytes;
}

void unpack_state(Replica& replica, std::string_view bytes) {
  Checkpoint checkpoint;
  all_or_none(replica.world, [&] { checkpoint = unpack(bytes); });
  std::string first_trailer(bytes.substr(bytes.size() - sizeof(uint64_t)));
  broadcast(replica.world, Tensor::wrap(first_trailer.data(), {std::ssize(first_trailer)}, uint8));
  all_or_none(replica.world, [&] { require(bytes.ends_with(first_trailer), "{}: is not rank 0's", packed_name); });
  restore_run(replica, checkpoint);
  replica.flow.prepare(replica.steps_taken);
}

}  // namespace paddle_dp
