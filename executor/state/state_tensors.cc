#include "executor/state/state_tensors.h"

#include "runtime/base/range.h"
#include "runtime/core/deferred.h"

namespace paddle_dp {

std::optional<SlicedValues> StateTensor::piece_of(int rank, int ranks) const {
  const auto& [slice, values] = own;
  if (shape.numel() == 0) return rank == 0 ? std::optional(SlicedValues{{}, values.reshape(shape)}) : std::nullopt;
  if (!slice.is_whole()) return values.numel() > 0 ? std::optional(own) : std::nullopt;
  if (ranks == 1 || values.bytes() < smallest_cut_bytes) return rank == 0 ? std::optional(own) : std::nullopt;
  const Range elements = Range{0, values.numel()}.share(rank, ranks);
  const TensorSlice piece = TensorSlice::elements(elements.first, elements.length);
  return SlicedValues{piece, piece.of(values)};
}

StoredTensors StoredTensors::below(const std::string& prefix) const {
  StoredTensors part;
  for (const auto& [name, entry] : entries) {
    if (name.starts_with(prefix)) part.entries[name.substr(prefix.size())] = entry;
  }
  part.read = [prefix, read_all = read](const Receivers& receivers) {
    Receivers renamed;
    for (const auto& [name, receiver] : receivers) renamed[prefix + name] = receiver;
    read_all(renamed);
  };
  part.scan = [prefix, scan_all = scan](const std::string& name, const auto& visit) { scan_all(prefix + name, visit); };
  return part;
}

StoredTensors StoredTensors::renamed(const std::function<std::string(const std::string&)>& rename) const {
  StoredTensors all;
  std::map<std::string, std::string> stored_names;
  for (const auto& [name, entry] : entries) all.entries[stored_names.emplace(rename(name), name).first->first] = entry;
  all.read = [stored_names, read_stored = read](const Receivers& receivers) {
    Receivers as_stored;
    for (const auto& [name, receiver] : receivers) as_stored[stored_names.at(name)] = receiver;
    read_stored(as_stored);
  };
  return all;
}

NamedTensors StoredTensors::read_whole() const {
  return read_or_defer([](const std::string&, const Shape&) { return false; });
}

NamedTensors StoredTensors::read_or_defer(const std::function<bool(const std::string&, const Shape&)>& defers) const {
  NamedTensors tensors;
  Receivers receivers;
  const auto reader = std::make_shared<decltype(read)>(read);
  for (const auto& [name, entry] : entries) {
    if (defers(name, entry.shape)) {
      const auto make = [reader, key = name, stored = entry](Range elements) {
        Tensor values = Tensor::empty({elements.length}, stored.dtype);
        (*reader)({{key, keeping(stored.shape, {TensorSlice::elements(elements.first, elements.length), values})}});
        return values;
      };
      tensors[name] = deferred_tensor(entry.shape, entry.dtype, {make});
      continue;
    }
    tensors[name] = Tensor::empty(entry.shape, entry.dtype);
    receivers[name] = keeping(entry.shape, {{}, tensors[name]});
  }
  read(receivers);
  return tensors;
}

}  // namespace paddle_dp
