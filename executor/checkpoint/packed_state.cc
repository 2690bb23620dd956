#include "executor/checkpoint/packed_state.h"

#include <paddle_dp/collectives.h>

#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

constexpr const char* packed_name = "the serialised state";

// Collective.
Tensor whole_of(const Communicator& world, const StateTensor& tensor) {
  if (tensor.own.slice.is_whole()) return tensor.own.values;
  if (!tensor.stream) return reslice(world, tensor.shape, tensor.own, {}, cpu);
  const Tensor own = Tensor::empty(tensor.own.values.shape(), tensor.own.values.dtype());
  tensor.stream(0, own);
  return all_gather(world, own);
}

StoredState unpack(const Communicator& world, std::string_view bytes) {
  const std::string_view contents = bytes.substr(0, bytes.size() - sizeof(uint64_t));
  require<FileError>(bytes.substr(contents.size()) == checksum_trailer(contents), "{}: does not match its checksum",
                     packed_name);
  StoredFileReader reader(packed_name, contents);
  const NamedTensors stored = read_safetensors(reader).tensors;
  const Tensor& manifest = stored.at(manifest_file);
  StoredState state{.manifest = open_manifest(std::string(manifest.data<char>(), manifest.bytes()), packed_name),
                    .path = packed_name};
  NamedTensors tensors;
  for (const auto& [key, tensor] : stored) {
    const size_t slash = key.find('/');
    if (slash == std::string::npos) continue;
    const std::string name = section_of_file(key.substr(0, slash)) + key.substr(slash);
    tensors[name] = tensor;
    state.tensors.entries[name] = {tensor.dtype(), tensor.shape()};
  }
  state.tensors.read = [tensors](const Receivers& receivers) {
    for (const auto& [name, receiver] : receivers) receiver({{}, tensors.at(name)});
  };
  state.tensors.scan = [tensors, is_first = world.rank() == 0](const std::string& name, const auto& visit) {
    visit(tensors.at(name).slice(0, 0, is_first ? tensors.at(name).size(0) : 0));
  };
  return state;
}

}  // namespace

std::string pack_state(const Replica& replica) {
  const TrainingState state = list_state(replica);
  std::string manifest = seal_manifest(state.manifest);
  NamedTensors all{{manifest_file, Tensor::wrap(manifest.data(), {std::ssize(manifest)}, uint8)}};
  for (const auto& [name, tensor] : state.tensors) {
    all[name] = whole_of(replica.world, tensor);
    const bool all_finite =
        tensor.stream ? !first_message(replica.world, tensor.stream_is_finite ? "" : name) : is_finite(all[name]);
    require<Diverged>(!must_be_finite(replica, name) || all_finite,
                      "training has diverged: after step {}, {} is not finite", replica.steps_taken, shown_name(name));
  }
  std::string bytes;
  write_safetensors([&](std::string_view more) { bytes += more; }, {all});
  bytes += checksum_trailer(bytes);
  return bytes;
}

void unpack_state(Replica& replica, std::string_view bytes) {
  StoredState state;
  all_or_none(replica.world, [&] { state = unpack(replica.world, bytes); });
  std::string first_trailer(bytes.substr(bytes.size() - sizeof(uint64_t)));
  broadcast(replica.world, Tensor::wrap(first_trailer.data(), {std::ssize(first_trailer)}, uint8));
  all_or_none(replica.world, [&] { require(bytes.ends_with(first_trailer), "{}: is not rank 0's", packed_name); });
  restore_run(replica, state);
}

}  // namespace paddle_dp
