#include "executor/snapshot/image.h"

#include <atomic>
#include <cstring>

#include "executor/checkpoint/pieces.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

struct ImagePrefix {
  int64_t header_bytes, payload_offset, bytes, patches;
};

int64_t in_cache_lines(int64_t bytes) { return (bytes + 63) / 64 * 64; }

int64_t payload_offset_after(const std::string& header) { return in_cache_lines(sizeof(ImagePrefix) + header.size()); }

int64_t entry_bytes_of(const Shape& shape, const TensorSlice& slice, DType dtype) {
  return slice.shape_in(shape).with(0, 1).numel() * size_of(dtype);
}

void add_whole_piece(PlannedImage& image, const std::string& name, const StateTensor& tensor,
                     const SlicedValues& piece) {
  const Tensor& values = piece.values;
  StoredPiece& listed = *image.header.add_pieces() = describe_piece(name, values.dtype(), tensor.shape, piece.slice);
  listed.set_offset(image.add(values.bytes(), [values](std::byte* room) {
    if (values.numel() > 0) Tensor::wrap(room, values.shape(), values.dtype()).copy_from(values);
  }));
}

// `rows` count within `slice`, which is the tensor's own or, of a whole tensor, any.
void copy_rows_of(const StateTensor& tensor, const TensorSlice& slice, std::vector<int64_t> rows, const Tensor& room) {
  if (tensor.stream_row) {
    const int64_t row_bytes = room.size(1);
    std::byte* next = room.data<std::byte>();
    for (const int64_t row : rows) tensor.stream_row(row, std::exchange(next, next + row_bytes));
    return;
  }
  if (tensor.own.slice.is_whole()) {
    for (int64_t& row : rows) row = slice.first + row * slice.step;
  }
  const Tensor table = tensor.own.values.reshape({-1, room.size(1)});
  const Tensor gathered = table.device().is_cpu() ? room : Tensor::empty(room.shape(), room.dtype(), table.device());
  launch(GatherRows{table, Tensor::from(rows).to(table.device()), gathered});
  if (!table.device().is_cpu()) room.copy_from(gathered);
}

// The slice that this rank keeps of a tensor whose changes are known.
TensorSlice patched_slice(const StateTensor& tensor, const HostRing& ring) {
  if (!tensor.own.slice.is_whole()) return tensor.own.slice;
  if (tensor.updated.kind == TensorSlice::Kind::rows) return tensor.updated;
  const Range rows = Range{0, tensor.shape[0]}.share(ring.rank_in_host, ring.ranks_of_host);
  return TensorSlice::rows(rows.first, rows.length, 1);
}

bool is_same_on_all_hosts(const StateTensor& tensor, bool is_patched) {
  return tensor.own.slice.is_whole() && !(is_patched && tensor.updated.kind == TensorSlice::Kind::rows);
}

}  // namespace

int64_t PlannedImage::add(int64_t bytes, Writer write) {
  writers_.emplace_back(payload_bytes_, std::move(write));
  return std::exchange(payload_bytes_, payload_bytes_ + in_cache_lines(bytes));
}

int64_t PlannedImage::bytes() const { return payload_offset_after(serialised_) + payload_bytes_; }

void PlannedImage::write(std::byte* room) const {
  const ImagePrefix prefix{std::ssize(serialised_), payload_offset_after(serialised_), bytes(), header.patches_size()};
  std::memcpy(room, &prefix, sizeof prefix);
  std::memcpy(room + sizeof prefix, serialised_.data(), serialised_.size());
  for (const auto& [offset, writer] : writers_) writer(room + prefix.payload_offset + offset);
}

void ImagePlanner::add_patch(PlannedImage& image, const std::string& name, const StateTensor& tensor,
                             const TensorSlice& slice, std::set<std::string>& patched) {
  const DType dtype = tensor.own.values.dtype();
  const bool is_share = is_same_on_all_hosts(tensor, true);
  std::optional<std::vector<int64_t>> rows;
  if (patched_last_.contains(name)) rows = tensor.changes->since(mark_, slice.count + (is_share ? slice.first : 0));
  if (rows && is_share) {
    std::erase_if(*rows, [&](int64_t row) { return row < slice.first; });
    for (int64_t& row : *rows) row -= slice.first;
  }
  if (rows && std::ssize(*rows) >= slice.count) rows.reset();
  patched.insert(name);

  stored::Image::Patch& patch = *image.header.add_patches();
  patch.set_base(bases_.emplace(name, bases_.size()).first->second);
  if (rows) patch.set_changed(std::ssize(*rows));
  const Shape shape = slice.shape_in(tensor.shape).with(0, rows ? std::ssize(*rows) : slice.count);
  const int64_t number_bytes = rows ? std::ssize(*rows) * int64_t{sizeof(int64_t)} : 0;
  const auto write = [&tensor, slice, rows = std::move(rows), shape, number_bytes, dtype](std::byte* room) {
    if (shape.numel() == 0) return;
    const Tensor values = Tensor::wrap(room + number_bytes, shape, dtype);
    if (rows) {
      std::memcpy(room, rows->data(), number_bytes);
      copy_rows_of(tensor, slice, *rows, values);
    } else if (tensor.stream) {
      tensor.stream(0, values);
    } else {
      values.copy_from(tensor.own.slice.is_whole() ? slice.of(tensor.own.values) : tensor.own.values.reshape(shape));
    }
  };
  *patch.mutable_piece() = describe_piece(name, dtype, tensor.shape, slice);
  patch.mutable_piece()->set_offset(image.add(number_bytes + shape.numel() * size_of(dtype), write));
}

ImagePlanner::Images ImagePlanner::plan(const TrainingState& state, const HostRing& ring) {
  const int ranks = static_cast<int>(ring.buddies.size());
  Images images;
  bool has_slices = false;
  std::set<std::string> patched;
  for (const auto& [name, tensor] : state.tensors) {
    const int64_t bytes = tensor.shape.numel() * size_of(tensor.own.values.dtype());
    const bool is_patched = tensor.changes != nullptr && bytes >= (tensor.stream ? 1 : StateTensor::smallest_cut_bytes);
    const bool is_common = is_same_on_all_hosts(tensor, is_patched);
    has_slices |= !is_common;
    PlannedImage& image = is_common ? images.common : images.own;
    if (is_patched) {
      const TensorSlice slice = patched_slice(tensor, ring);
      if (slice.count > 0) add_patch(image, name, tensor, slice, patched);
    } else if (const std::optional<SlicedValues> piece = is_common
                                                             ? tensor.piece_of(ring.rank_in_host, ring.ranks_of_host)
                                                             : tensor.piece_of(ring.rank, ranks)) {
      add_whole_piece(image, name, tensor, *piece);
    }
  }

  static std::atomic<uint64_t> last_mark = 0;
  mark_ = ++last_mark;
  for (const std::string& name : patched) state.tensors.at(name).changes->restart(mark_);
  patched_last_ = std::move(patched);

  images.common.header.set_host(ring.host);
  images.common.header.set_ranks_of_host(ring.ranks_of_host);
  if (ring.rank_in_host == 0) *images.common.header.mutable_manifest() = state.manifest;
  for (PlannedImage* image : {&images.own, &images.common}) {
    image->header.set_step(state.manifest.steps());
    image->header.set_rank(ring.rank);
    image->header.set_ranks(has_slices ? ranks : 0);
    image->finish();
  }
  return images;
}

std::vector<ImageView> view_images(std::span<const std::byte> bytes, bool only_with_patches) {
  std::vector<ImageView> images;
  for (ImagePrefix prefix{}; !bytes.empty(); bytes = bytes.subspan(prefix.bytes)) {
    std::memcpy(&prefix, bytes.data(), sizeof prefix);
    if (only_with_patches && prefix.patches == 0) continue;
    ImageView& image = images.emplace_back(ImageView{.payload = bytes.data() + prefix.payload_offset});
    require<Error>(image.header.ParseFromArray(bytes.data() + sizeof prefix, static_cast<int>(prefix.header_bytes)),
                   "a snapshot in the launcher's memory has been overwritten");
  }
  return images;
}

PatchView::PatchView(const ImageView& image, const stored::Image::Patch& patch)
    : entry_bytes(
          entry_bytes_of(shape_of(patch.piece()), slice_of(patch.piece()), static_cast<DType>(patch.piece().dtype()))),
      bytes(slice_of(patch.piece()).count * entry_bytes),
      has_all(!patch.has_changed()),
      numbers(reinterpret_cast<const int64_t*>(image.payload + patch.piece().offset()), patch.changed()),
      entries(image.payload + patch.piece().offset() + numbers.size_bytes()) {}

}  // namespace paddle_dp
