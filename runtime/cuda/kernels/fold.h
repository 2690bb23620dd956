#pragma once

#include <bit>

#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"

// The one parallel reduction. It has no atomics, and its order depends only on the sizes, so results repeat exactly.
// A `Fold` has:
//   Value                         a plain type
//   identity(), combine(a, b)     an associative and commutative operation on values
//   term(output, i)               the i-th value of an output
//   finish(output, value)         stores the result
//   length(output)                optionally, where outputs have fewer terms than the longest
//   spread(output, i, value)      optionally, uses the result at each term's place, once all terms have been read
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
  int64_t outputs, length;
  Adjacent adjacent;
};

/// A block takes `width` outputs, with `depth` lanes on each. `parts` blocks share the terms of the same outputs.
struct FoldTiling {
  explicit FoldTiling(FoldSize its_size) : size(its_size) {
    constexpr int64_t terms_a_lane = 4;
    constexpr int64_t enough_blocks = 2048;
    const auto lanes_for = [](int64_t count) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, block_lanes))));
    };
    depth = lanes_for(size.length / terms_a_lane);
    if (size.adjacent == Adjacent::outputs)
      depth = std::min(depth, block_lanes / std::min(lanes_for(size.outputs), 32));
    width = block_lanes / depth;
    tiles = divide_up(size.outputs, width);
    parts = std::clamp<int64_t>(size.length / depth / (8 * terms_a_lane), 1, divide_up(enough_blocks, tiles));
  }

  FoldSize size;
  int width, depth;
  int64_t tiles, parts;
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
    const int64_t first_output = block.index % tiling.tiles * tiling.width;
    const bool by_terms = tiling.size.adjacent == Adjacent::terms;
    const int lane_step = by_terms ? 1 : tiling.width;
    const auto level_of = [&](int lane) { return by_terms ? lane % tiling.depth : lane / tiling.width; };
    const auto output_of = [&](int lane) {
      return first_output + (by_terms ? lane / tiling.depth : lane % tiling.width);
    };
    block.each_lane(
        [&](int lane) { shared.values[lane] = share(output_of(lane), part * tiling.depth + level_of(lane)); });
    for (int half = tiling.depth / 2; half > 0; half /= 2) {
      block.each_lane([&](int lane) {
        if (level_of(lane) >= half) return;
        shared.values[lane] = fold.combine(shared.values[lane], shared.values[lane + half * lane_step]);
      });
    }
    block.each_lane([&](int lane) {
      const int64_t output = output_of(lane);
      if (level_of(lane) > 0 || output >= tiling.size.outputs) return;
      if (tiling.parts == 1) return fold.finish(output, shared.values[lane]);
      partial[output * tiling.parts + part] = shared.values[lane];
    });
    if constexpr (spreads<Fold>) {
      block.each_lane([&](int lane) {
        const Value result = shared.values[lane - level_of(lane) * lane_step];
        if (output_of(lane) >= tiling.size.outputs) return;
        for (int64_t i = level_of(lane); i < tiling.size.length; i += tiling.depth)
          fold.spread(output_of(lane), i, result);
      });
    }
  }

  PADDLE_DP_PORTABLE Value share(int64_t output, int64_t first) const {
    Value value = fold.identity();
    if (output >= tiling.size.outputs) return value;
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
