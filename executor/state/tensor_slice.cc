#include "executor/state/tensor_slice.h"

#include <numeric>

#include "runtime/base/range.h"

namespace paddle_dp {
namespace {

// A rectangle of a tensor that is seen as a matrix: evenly spaced rows, and the same run of columns in each.
struct Block {
  TensorSlice rows;
  Range columns;
  Tensor values;
};

// A run of elements is the end of a row, some whole rows, and the start of a row.
std::vector<Block> blocks_of(const SlicedValues& piece, int64_t width) {
  if (piece.slice.kind == TensorSlice::Kind::rows)
    return {{piece.slice, {0, width}, piece.values.reshape({piece.slice.count, width})}};
  const Tensor flat = piece.values.reshape({piece.values.numel()});
  std::vector<Block> blocks;
  for (int64_t done = 0; done < flat.numel();) {
    const int64_t at = piece.slice.first + done;
    const int64_t columns = std::min(width - at % width, flat.numel() - done);
    const int64_t rows = columns == width ? (flat.numel() - done) / width : 1;
    blocks.push_back({TensorSlice::rows(at / width, rows, 1),
                      {at % width, columns},
                      flat.slice(0, done, rows * columns).reshape({rows, columns})});
    done += rows * columns;
  }
  return blocks;
}

TensorSlice common_rows(const TensorSlice& a, const TensorSlice& b) {
  const int64_t step = std::lcm(a.step, b.step);
  const int64_t start = std::max(a.first, b.first);
  const int64_t last = std::min(a.first + (a.count - 1) * a.step, b.first + (b.count - 1) * b.step);
  for (int64_t row = start; row <= last && row < start + step; ++row) {
    if ((row - a.first) % a.step == 0 && (row - b.first) % b.step == 0)
      return TensorSlice::rows(row, (last - row) / step + 1, step);
  }
  return TensorSlice::rows(0, 0, 1);
}

Tensor part_of(const Block& block, const TensorSlice& rows, Range columns) {
  const TensorSlice own =
      TensorSlice::rows((rows.first - block.rows.first) / block.rows.step, rows.count, rows.step / block.rows.step);
  return own.of(block.values).slice(1, columns.first - block.columns.first, columns.length);
}

}  // namespace

Shape TensorSlice::shape_in(const Shape& whole) const {
  if (is_whole()) return whole;
  return kind == Kind::elements ? Shape{count} : Shape{count, whole.with(0, 1).numel()};
}

Tensor TensorSlice::of(const Tensor& whole) const {
  if (is_whole()) return whole;
  if (kind == Kind::elements) return whole.reshape({whole.numel()}).slice(0, first, count);
  const int64_t width = shape_in(whole.shape())[1];
  const Tensor table = whole.reshape({whole.size(0), width});
  if (count == 0 || step == 1) return table.slice(0, count == 0 ? 0 : first, count);
  // The last gap may reach past the table, but nothing touches it.
  return Tensor::wrap(table.slice(0, first, 1).address(), {count, step * width}, whole.dtype(), whole.device(),
                      std::make_shared<Tensor>(whole))
      .slice(1, 0, width);
}

void copy_overlap(const Shape& shape, const SlicedValues& from, const SlicedValues& to) {
  if (from.values.numel() == 0 || to.values.numel() == 0) return;
  const bool has_rows = from.slice.kind == TensorSlice::Kind::rows || to.slice.kind == TensorSlice::Kind::rows;
  const int64_t width = has_rows ? shape.with(0, 1).numel() : shape.numel();
  for (const Block& source : blocks_of(from, width)) {
    for (const Block& target : blocks_of(to, width)) {
      const TensorSlice rows = common_rows(source.rows, target.rows);
      const int64_t first = std::max(source.columns.first, target.columns.first);
      const int64_t end =
          std::min(source.columns.first + source.columns.length, target.columns.first + target.columns.length);
      if (rows.count > 0 && end > first)
        part_of(target, rows, {first, end - first}).copy_from(part_of(source, rows, {first, end - first}));
    }
  }
  to.values.mark_changed();
}

}  // namespace paddle_dp
