// Takes a block of elements through all the steps, so that the values in between stay in the first-level cache.
#include "runtime/cpu/fused_map.h"

#include "runtime/cpu/half.h"
#include "runtime/cpu/parallel.h"

namespace paddle_dp {
namespace {

class FusedBlocks {
 public:
  static constexpr int64_t length = 512;

  FusedBlocks(const FusedMap& op, std::span<const MapLoop> loops) : op_(op), loops_(loops) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (op.inputs[i].numel() == op.length) continue;
      float value = 0;
      load(op.inputs[i], 0, 1, &value);
      blocks_[i].fill(value);
    }
  }

  // The outputs are stored last, since a later step may still need the input that one overwrites.
  void run(int64_t first, int64_t count) {
    std::array<const float*, values> sources{};
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      const Tensor& input = op_.inputs[i];
      sources[i] = blocks_[i].data();
      if (input.numel() != op_.length) continue;
      if (input.dtype() == float32) sources[i] = static_cast<const float*>(input.address()) + first;
      if (input.dtype() != float32) load(input, first, count, blocks_[i].data());
    }
    for (size_t i = 0; i < op_.steps.size(); ++i) {
      const FusedMap::Step& step = op_.steps[i];
      const std::array<const void*, 3> arguments{sources[step.arguments[0]], sources[step.arguments[1]],
                                                 sources[step.arguments[2]]};
      float* result = blocks_[FusedMap::most_inputs + i].data();
      loops_[step.function](step.settings, arguments.data(), result, count);
      if (is_half(step.dtype)) {
        narrow(step.dtype, result, halves_.data(), count);
        widen(step.dtype, halves_.data(), result, count);
      }
      sources[FusedMap::most_inputs + i] = result;
    }
    for (size_t i = 0; i < op_.steps.size(); ++i) {
      if (op_.steps[i].output >= 0)
        store(sources[FusedMap::most_inputs + i], op_.outputs[op_.steps[i].output], first, count);
    }
  }

 private:
  static constexpr int values = FusedMap::most_inputs + FusedMap::most_steps;

  static void load(const Tensor& input, int64_t first, int64_t count, float* block) {
    if (input.dtype() != float32) return widen(input.dtype(), input.data<uint16_t>() + first, block, count);
    std::copy_n(input.data<float>() + first, count, block);
  }

  static void store(const float* block, const Tensor& output, int64_t first, int64_t count) {
    if (output.dtype() != float32) return narrow(output.dtype(), block, output.data<uint16_t>() + first, count);
    std::copy_n(block, count, output.data<float>() + first);
  }

  alignas(64) std::array<std::array<float, length>, values> blocks_;
  std::array<uint16_t, length> halves_;
  const FusedMap& op_;
  std::span<const MapLoop> loops_;
};

}  // namespace

void run_fused_map(const FusedMap& op, std::span<const MapLoop> loops) {
  parallel_for(op.length, std::ssize(op.steps), [&](int64_t first, int64_t last) {
    FusedBlocks blocks(op, loops);
    for (; first < last; first += FusedBlocks::length) blocks.run(first, std::min(FusedBlocks::length, last - first));
  });
}

}  // namespace paddle_dp
