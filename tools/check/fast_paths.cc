// Ops at sizes that reach a card's tensor cores and fused kernels must give what plain float64 gives on the CPU.
#include <fmt/format.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>
#include <paddle_dp/tensor_cores.h>

#include "runtime/kernels/gpu_abilities.h"
#include "tools/check/checks.h"

namespace paddle_dp::check {
namespace {

using Operands = std::vector<Variable>;

struct Precision {
  std::string_view name;
  DType dtype;
  double tolerance;
  bool tf32 = false;
};

constexpr Precision in_fp32{"fp32", float32, 1e-4}, in_tf32{"TF32", float32, 2e-3, true};
constexpr Precision in_fp16{"fp16", float16, 4e-3}, in_bf16{"bf16", bfloat16, 3e-2};

struct FastPath {
  std::string_view name;
  std::vector<Precision> precisions;
  std::vector<Shape> shapes;
  std::function<Variable(const Operands&)> op;
};

// The heads are parts of one projection's result, as in a transformer.
FastPath attention_path(std::string_view name, Precision precision, Shape query, int64_t key_heads,
                        const AttentionOptions& options) {
  return {name, {precision}, {{query[0], query[2], query[1] + 2 * key_heads, query[3]}}, [=](const Operands& in) {
            const std::vector parts = split(transpose(in[0], 1, 2), 1, std::vector{query[1], key_heads, key_heads});
            return attention(parts[0], parts[1], parts[2], options);
          }};
}

std::vector<FastPath> fast_paths() {
  const std::vector all{in_fp32, in_tf32, in_fp16, in_bf16};
  const Tensor offsets = Tensor::from<int64_t>({0, 100, 101, 101, 170});
  return {{"a product",
           all,
           {{192, 256}, {128, 256}, {128}},
           [](const Operands& in) { return linear(in[0], in[1], in[2]); }},
          {"a convolution",
           all,
           {{2, 32, 12, 12}, {32, 32, 3, 3}},
           [](const Operands& in) { return conv2d(in[0], in[1], {}, {.padding = 1}); }},
          {"a strided convolution",
           all,
           {{2, 3, 20, 20}, {16, 3, 7, 7}},
           [](const Operands& in) { return conv2d(in[0], in[1], {}, {.stride = 2, .padding = 3}); }},
          attention_path("causal attention", in_bf16, {2, 2, 256, 64}, 2, {.causal = true}),
          attention_path("attention in a window", in_fp16, {1, 4, 150, 32}, 2, {.causal = true, .window = 40}),
          attention_path("packed attention", in_fp16, {1, 2, 170, 64}, 2, {.offsets = offsets}),
          attention_path("packed causal attention", in_bf16, {1, 4, 170, 32}, 2, {.causal = true, .offsets = offsets})};
}

// The result, and the gradients of its weighted sum. Whatever `dtype` is, the inputs are those that `precision` holds.
std::vector<Tensor> outcome_of(const FastPath& path, const Precision& precision, DType dtype, Device device) {
  Generator rng(1);
  const auto draw = [&](const Shape& shape) { return rng.normal(shape).to(precision.dtype).to(dtype).to(device); };
  Operands inputs;
  for (const Shape& shape : path.shapes) inputs.push_back(Variable::parameter(draw(shape)));
  const Variable result = path.op(inputs);
  std::vector<Tensor> outcome{result.value().to(cpu)};
  for (const Variable& gradient : grad(sum(result * draw(result.shape())), inputs))
    outcome.push_back(gradient.value().to(cpu));
  return outcome;
}

}  // namespace

Findings check_fast_paths(const Communicator& world) {
  const Device card = world.device();
  if (card.kind != DeviceKind::gpu) return {"only GPUs have any"};
  Findings findings;
  int compared = 0;
  std::vector<std::string> not_taken;
  for (const FastPath& path : fast_paths()) {
    for (const Precision& precision : path.precisions) {
      if ((precision.tf32 || precision.dtype == bfloat16) && !has_bfloat16_cores(card)) continue;
      const std::string what = fmt::format("{} in {}", path.name, precision.name);
      const int64_t fallbacks = count_of_fallbacks();
      allow_tf32(precision.tf32);
      const std::vector<Tensor> first = outcome_of(path, precision, precision.dtype, card);
      const std::vector<Tensor> second = outcome_of(path, precision, precision.dtype, card);
      allow_tf32(false);
      const std::vector<Tensor> expected = outcome_of(path, precision, float64, cpu);
      for (size_t i = 0; i < expected.size(); ++i) {
        const std::string part = i == 0 ? what : fmt::format("gradient {} of {}", i - 1, what);
        findings.compare(part, first[i], expected[i], precision.tolerance);
        findings.compare(part + ", when repeated", second[i], first[i], 0);
      }
      ++compared;
      if (count_of_fallbacks() > fallbacks) not_taken.push_back(what);
    }
  }
  findings.scope = fmt::format("{} ops and their gradients compared with the CPU's in float64; ", compared);
  findings.scope += not_taken.empty() ? "all took the fast path"
                                      : fmt::format("this card has no fast path for {}", fmt::join(not_taken, ", "));
  return findings;
}

}  // namespace paddle_dp::check
