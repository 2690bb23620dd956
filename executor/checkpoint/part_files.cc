#include "executor/checkpoint/part_files.h"

#include <nlohmann/json.hpp>

#include "runtime/base/check.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

std::string slice_key(const std::string& name) { return "slice of " + name; }

std::string describe(const Shape& shape, const TensorSlice& slice) {
  nlohmann::json note{{"shape", std::vector(shape.begin(), shape.end())}, {"first", slice.first}};
  if (slice.kind == TensorSlice::Kind::rows) note["row_step"] = slice.step;
  return note.dump();
}

StateTensor as_stream(const Tensor& values) {
  return {
      .stream = [values](int64_t first, const Tensor& room) { room.copy_from(values.slice(0, first, room.size(0))); },
      .stream_is_finite = is_finite(values)};
}

Tensor copy_into(Tensor room, const Tensor& values) {
  if (!room || room.shape() != values.shape() || room.dtype() != values.dtype())
    room = Tensor::empty(values.shape(), values.dtype());
  room.copy_from(values);
  return room;
}

}  // namespace

FileImage::FileImage(const PartFile& file) : file_(file), layout_(lay_out_safetensors(file)) {
  if (!file.tensors.empty()) ready_ = layout_.header;
}

int64_t FileImage::size() const {
  int64_t bytes = file_.tensors.empty() ? 0 : std::ssize(layout_.header);
  for (const Tensor& tensor : layout_.tensors) bytes += tensor.bytes();
  return bytes;
}

std::string_view FileImage::take(size_t limit) {
  while (ready_.empty() && next_tensor_ < layout_.tensors.size()) {
    Tensor bytes = layout_.tensors[next_tensor_];
    const auto streamed = file_.streamed.find(layout_.names[next_tensor_]);
    if (streamed != file_.streamed.end()) {
      const int64_t height = bytes.size(0);
      const int64_t rows = std::min((1 << 20) / bytes.shape().with(0, 1).numel() + 1, height - next_row_);
      bytes = streamed_rows_ = Tensor::empty(bytes.shape().with(0, rows), bytes.dtype());
      streamed->second.stream(next_row_, bytes);
      next_row_ = next_row_ + rows < height ? next_row_ + rows : 0;
    }
    if (next_row_ == 0) ++next_tensor_;
    ready_ = {bytes.data<char>(), static_cast<size_t>(bytes.bytes())};
  }
  const std::string_view taken = ready_.substr(0, limit);
  ready_.remove_prefix(taken.size());
  return taken;
}

std::string part_file_name(std::string_view section, int rank) {
  return fmt::format("{}-{:05}.safetensors", section, rank);
}

void copy_own_part(const Communicator& world, const StateTensors& tensors, PartFiles& part) {
  PartFiles old = std::exchange(part, {});
  for (const auto& [key, tensor] : tensors) {
    const std::optional<SlicedValues> piece = tensor.piece_of(world.rank(), world.size());
    if (!piece) continue;
    const auto section =
        std::ranges::find(checkpoint_sections, key.substr(0, key.find('/'))) - checkpoint_sections.begin();
    const std::string name = shown_name(key);
    PartFile& file = part.at(section);
    if (tensor.stream) file.streamed[name] = tensor;
    if (tensor.is_saved_in_place && !piece->slice.is_whole()) file.streamed[name] = as_stream(piece->values);
    file.tensors[name] = file.streamed.contains(name)
                             ? piece->values
                             : copy_into(std::exchange(old.at(section).tensors[name], {}), piece->values);
    file.metadata["format"] = "pt";
    if (!piece->slice.is_whole()) file.metadata[slice_key(name)] = describe(tensor.shape, piece->slice);
  }
}

PlaceInWhole place_in_whole(const SafetensorsIndex& index, const SafetensorsIndex::Entry& entry,
                            const std::string& path) {
  const auto text = index.metadata.find(slice_key(entry.name));
  if (text == index.metadata.end()) return {entry.shape, {}};
  try {
    const nlohmann::json note = nlohmann::json::parse(text->second);
    const Shape shape(note.at("shape").get<std::vector<int64_t>>());
    const bool has_rows = note.contains("row_step");
    require(entry.shape.rank() == (has_rows ? 2 : 1) && (!has_rows || shape.rank() > 0), "it has the wrong axes");
    const TensorSlice slice = has_rows ? TensorSlice::rows(note.at("first"), entry.shape[0], note.at("row_step"))
                                       : TensorSlice::elements(note.at("first"), entry.shape[0]);
    const int64_t entries = has_rows ? shape[0] : shape.numel();
    require(slice.shape_in(shape) == entry.shape && slice.first >= 0 && slice.first < entries && slice.step > 0 &&
                slice.count - 1 <= (entries - 1 - slice.first) / slice.step,
            "it lies outside the tensor");
    return {shape, slice};
  } catch (const std::exception& error) {
    fail<DamagedCheckpoint>("{}: has a bad slice of {}: {:.200}", path, entry.name, error.what());
  }
}

}  // namespace paddle_dp
