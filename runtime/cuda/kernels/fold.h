#pragma once

#include <bit>

#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/cuda/kernels/packs.h"

// The one parallel reduction. It has no atomics, and its order depends only on the sizes, so results repeat exactly.
// A `Fold` has:
//   Value                          a plain type
//   identity(), combine(a, b)      an associative and commutative operation on values
//   term(output, i)                the i-th value of an output; it is asked for once
//   finish(output, value)          stores the result
//   length(output)                 optionally, where outputs have fewer terms than the longest
//   spread(output, value, places)  optionally, uses the result at some terms' places, after `finish` has returned
// A fold that loads packs treats a pack as one term, or as one output; see `FoldSize::in_packs`.
namespace paddle_dp::cuda {

template <class T>
struct Summing {
  using Value = T;
  PADDLE_DP_PORTABLE T identity() const { return T{}; }
  PADDLE_DP_PORTABLE T combine(T a, T b) const { return a + b; }
};

/// Which lie side by side in memory: the terms of an output, or the outputs' terms of one number.
enum class Adjacent : uint8_t { terms, outputs };

struct FoldSize {
  /// The same with `width` neighbours counted as one.
  FoldSize in_packs(int width) const {
    const bool of_terms = adjacent == Adjacent::terms;
    return {of_terms ? outputs : outputs / width, of_terms ? length / width : length, adjacent, width > 1};
  }

  int64_t outputs, length;
  Adjacent adjacent;
  bool is_packed = false;
};

/// The sizes for an output for each row of a contiguous matrix, or for each column, in packs of `width`.
inline FoldSize along_rows(const Tensor& matrix, int width) {
  return FoldSize{matrix.size(0), matrix.size(1), Adjacent::terms}.in_packs(width);
}
inline FoldSize along_columns(const Tensor& matrix, int width) {
  return FoldSize{matrix.size(1), matrix.size(0), Adjacent::outputs}.in_packs(width);
}

/// The terms of an output that one lane takes.
struct Places {
  int64_t first, step, end;
};

/// A block takes `width` outputs, with `depth` lanes on each. `parts` blocks share the terms of the same outputs.
struct FoldTiling {
  explicit FoldTiling(FoldSize its_size) : size(its_size) {
    constexpr int64_t terms_a_lane = 4;
    constexpr int64_t enough_blocks = 2048;
    const auto lanes_for = [](int64_t count) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, block_lanes))));
    };
    const bool by_terms = size.adjacent == Adjacent::terms;
    depth = lanes_for(size.length / terms_a_lane);
    if (!by_terms) depth = std::min(depth, block_lanes / std::min(lanes_for(size.outputs), warp_lanes));
    width = block_lanes / depth;
    level_shift = by_terms ? 0 : std::countr_zero(static_cast<unsigned>(width));
    output_shift = by_terms ? std::countr_zero(static_cast<unsigned>(depth)) : 0;
    tiles = divide_up(size.outputs, width);
    const int64_t worth_a_part = (size.is_packed ? 2 : 8) * terms_a_lane;
    parts = std::clamp<int64_t>(size.length / depth / worth_a_part, 1, divide_up(enough_blocks, tiles));
  }

  /// Which of the block's outputs a lane works on, and which of that output's lanes it is.
  PADDLE_DP_PORTABLE int output_of(int lane) const { return (lane >> output_shift) & (width - 1); }
  PADDLE_DP_PORTABLE int level_of(int lane) const { return (lane >> level_shift) & (depth - 1); }

  FoldSize size;
  int width, depth, level_shift, output_shift;
  Divisor tiles;
  int64_t parts;
};

template <class Fold>
concept has_lengths = requires {
  &Fold::length;
};
template <class Fold>
concept spreads = requires {
  &Fold::spread;
};

template <class Fold>
struct FoldBlocks {
  using Value = typename Fold::Value;
  struct Shared {
    Value values[block_lanes];
  };
  Fold fold;
  FoldTiling tiling;
  Value* partial;  // [outputs, parts], if there are several parts.

  PADDLE_DP_PORTABLE void operator()(Block block, Shared& shared) const {
    const int64_t part = block.index / tiling.tiles;
    const int64_t output = block.index % tiling.tiles * tiling.width + tiling.output_of(block.lane);
    const int level = tiling.level_of(block.lane);
    const bool has_output = output < tiling.size.outputs;
    const Value own = has_output ? share(output, part * tiling.depth + level) : fold.identity();
    const Value result = across_warps(block, shared, within_warp(block, own));
    if (has_output && level == 0) {
      if (tiling.parts == 1) {
        fold.finish(output, result);
      } else {
        partial[output * tiling.parts + part] = result;
      }
    }
    if constexpr (spreads<Fold>) {
      block.barrier();  // `finish` may read what `spread` overwrites.
      if (has_output) fold.spread(output, result, Places{level, tiling.depth, tiling.size.length});
    }
  }

  // A butterfly. Both partners put the lower lane's value first, so all lanes of an output end with the same bits.
  PADDLE_DP_PORTABLE Value within_warp(Block block, Value value) const {
    const int end = math::min(tiling.depth << tiling.level_shift, int{warp_lanes});
    for (int distance = 1 << tiling.level_shift; distance < end; distance *= 2) {
      const Value other = block.shuffle_xor(value, distance);
      const bool is_upper = (block.lane & distance) != 0;
      value = fold.combine(is_upper ? other : value, is_upper ? value : other);
    }
    return value;
  }

  // The result is for an output's first lane, and for all its lanes if the fold spreads.
  PADDLE_DP_PORTABLE Value across_warps(Block block, Shared& shared, Value value) const {
    const int span = tiling.depth << tiling.level_shift;
    if (span <= warp_lanes || tiling.depth == 1) return value;
    shared.values[block.lane] = value;
    block.barrier();
    const int level = tiling.level_of(block.lane);
    if (level > 0 && !spreads<Fold>) return value;
    const Value* of_output = shared.values + block.lane - (level << tiling.level_shift);
    const int step = math::max(1 << tiling.level_shift, int{warp_lanes});
    value = of_output[0];
    for (int at = step; at < span; at += step) value = fold.combine(value, of_output[at]);
    return value;
  }

  PADDLE_DP_PORTABLE Value share(int64_t output, int64_t first) const {
    Value value = fold.identity();
    int64_t length = tiling.size.length;
    if constexpr (has_lengths<Fold>) length = fold.length(output);
    // Terms are combined in runs, which keeps the rounding error of a long sum small.
    constexpr int terms_a_run = 256;
    for (int64_t i = first; i < length;) {
      Value run = fold.identity();
      for (int taken = 0; taken < terms_a_run && i < length; ++taken, i += tiling.parts * tiling.depth)
        run = fold.combine(run, fold.term(output, i));
      value = fold.combine(value, run);
    }
    return value;
  }
};

template <class Fold>
struct FoldOfParts {
  using Value = typename Fold::Value;
  Fold fold;
  const Value* partial;
  int64_t parts;

  PADDLE_DP_PORTABLE Value identity() const { return fold.identity(); }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const { return fold.combine(a, b); }
  PADDLE_DP_PORTABLE Value term(int64_t output, int64_t i) const { return partial[output * parts + i]; }
  PADDLE_DP_PORTABLE void finish(int64_t output, Value value) const { fold.finish(output, value); }
};

/// Gives each output to one block, however long it is.
template <class Fold>
void fold_in_blocks(FoldSize size, const Fold& fold, const Stream& stream) {
  if (size.outputs == 0) return;
  FoldTiling tiling(size);
  tiling.parts = 1;
  launch_blocks(tiling.tiles, FoldBlocks<Fold>{fold, tiling, nullptr}, stream);
}

/// Shares few, long outputs among many blocks, and then folds their results.
template <class Fold>
void fold_all(FoldSize size, const Fold& fold, const Stream& stream) {
  static_assert(!spreads<Fold>, "only a block that has the whole result can spread it");
  using Value = typename Fold::Value;
  if (size.outputs == 0) return;
  const FoldTiling tiling(size);
  if (tiling.parts == 1) return fold_in_blocks(size, fold, stream);
  const Tensor room = scratch({size.outputs, tiling.parts, sizeof(Value)}, uint8, stream);
  launch_blocks(tiling.tiles * tiling.parts, FoldBlocks<Fold>{fold, tiling, room.data<Value>()}, stream);
  fold_in_blocks({size.outputs, tiling.parts, Adjacent::terms},
                 FoldOfParts<Fold>{fold, room.data<Value>(), tiling.parts}, stream);
}

}  // namespace paddle_dp::cuda
