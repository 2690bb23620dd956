#include "tests/imperative/export_cases.h"

#include <cfloat>
#include <cmath>

#include <paddle_dp/fused.h>
#include <paddle_dp/lora.h>
#include <paddle_dp/sequence.h>

namespace paddle_dp::test {
namespace {

using Given = const Inputs&;

// From 0 to 2.
Tensor small_integers(const Variable& x) { return cast(clamp(abs(x) * 2, 0, 2), int64).value(); }

std::vector<OpCase> integer_cases() {
  std::vector<OpCase> cases;
  const auto add = [&](const char* name, const Shape& shape, Variable (*op)(const Variable&)) {
    cases.push_back({name, {shape}, [op](Given x) { return op(x[0]); }});
  };
  add("comparisons", {4, 5}, [](const Variable& x) -> Variable {
    const Tensor n = small_integers(x);
    return less(x, 0) + less_equal(n, 1) * 2 + greater_equal(n, 1) * 4 + equal(n, 0.0) * 8 + not_equal(n, 2) * 16;
  });
  add("mask_arithmetic", {4, 5},
      [](const Variable& x) { return sum(maximum(less(x, 0) * less(x, -1), greater(x, 1)), 1); });
  add("argmax", {4, 5}, [](const Variable& x) -> Variable { return argmax(x) * 5 + argmin(x, 1); });
  add("one_hot", {4, 5}, [](const Variable& x) -> Variable { return one_hot(small_integers(x), 3); });
  add("integer_functions", {4, 5}, [](const Variable& x) {
    const Tensor n = small_integers(x) - 1;
    return pow(n, 3) + abs(n) + sign(n) + relu(n) + cumsum(n, 0) + max(n) + product(n + 2, 1, true) + mean(n) + n / 2;
  });
  add("sort_indices", {4, 5}, [](const Variable& x) -> Variable { return sort(x, 1, true).indices; });
  add("own_indices", {4, 5},
      [](const Variable& x) { return scatter_add(x, 1, small_integers(x), gather(x, 1, small_integers(x * 2))); });
  add("own_mask", {4, 5}, [](const Variable& x) { return masked_select(x, less(x, 0)); });
  return cases;
}

std::vector<OpCase> size_cases() {
  std::vector<OpCase> cases;
  const auto add = [&](const char* name, const Shape& shape, Variable (*op)(const Variable&)) {
    cases.push_back({name, {shape}, [op](Given x) { return op(x[0]); }});
  };
  add("sizes_as_numbers", {4, 5},
      [](const Variable& x) { return x / x.numel() + (arange(x.size(1)) + 2 * x.size(0)); });
  add("filled", {4, 5}, [](const Variable& x) { return concat({x, Tensor::full({x.size(1), x.size(1)}, 0.25)}, 0); });
  add("halves", {4, 6}, [](const Variable& x) { return slice(x, 1, x.size(1) / 2, x.size(1) - x.size(1) / 2); });
  add("one_less", {4, 5}, [](const Variable& x) { return x * (x.size(0) - 1) + slice(x, 1, x.size(1) / 2, 1); });
  add("every_eighth", {2, 3},
      [](const Variable& x) { return slice(x, 1, 0, (x.size(1) + 7) / 8, 8) * (1 + x.size(1) / 8); });
  add("padded_to_blocks", {2, 5}, [](const Variable& x) { return pad(x, {0, (16 - x.size(1) % 16) % 16}); });
  add("deep_and_doubled", {1, 2, 3, 8}, [](const Variable& x) {
    Variable y = x;
    for (int level = 0; level < 4; ++level) y = max_pool2d(y, 3, {.stride = 2, .padding = 1});
    return group_norm(interpolate(y, {y.size(2) * 2, y.size(3) * 2}), 1) / y.numel();
  });
  add("kept_buffer", {4, 5}, [](const Variable& x) {
    static const Tensor kept = Tensor::empty({1});
    kept.values<float>()[0] = static_cast<float>(x.size(1));
    return x / kept;
  });
  add("tiny_values", {4, 5}, [](const Variable& x) { return log1p(abs(x) * 1e-8) + expm1(x * 1e-8); });
  add("lowest_mask", {2, 4, 3}, [](const Variable& x) {
    return attention(x, x, x, {.causal = true, .mask = where(less(arange(x.size(1)), 2), -FLT_MAX, 0).value()});
  });
  add("squeezed", {4, 5}, [](const Variable& x) { return squeeze(sum_to(unsqueeze(x, 0), {1, x.size(1)}), 0); });
  add("tensor_members", {4, 5}, [](const Variable& x) -> Variable {
    const Tensor copy = x.value().transpose(0, 1).clone();
    copy += x.value()[0].reshape({-1, 1});
    return copy.slice(0, -2, 2).to(float64).contiguous().to(float32);
  });
  add("reused_buffer", {4}, [](const Variable& x) {
    const Tensor factor = Tensor::full({1}, 2);
    const Variable doubled = x * factor;
    factor.values<float>()[0] = 3;
    return doubled + x * factor;
  });
  add("empty_softmax", {4, 5},
      [](const Variable& x) { return softmax(where(less(x[0][0], 99) * greater(x, 1), x, -INFINITY)); });
  add("global_pools", {2, 3, 4, 5},
      [](const Variable& x) { return adaptive_avg_pool2d(x, 1) * adaptive_max_pool2d(x, 1); });
  add("pooled_and_enlarged", {2, 3, 6, 7}, [](const Variable& x) {
    const Variable small = max_pool2d(x, 2);
    const Shape sizes{x.size(2), x.size(3)};
    return interpolate(small, sizes) + interpolate(small, sizes, {Interpolation::bilinear, true}) * small.size(2);
  });
  add("window_attention", {2, 4, 7, 6}, [](const Variable& x) {
    KeyValues past{slice(x, 1, 0, 2), slice(x, 1, 2, 2)};
    return attention(rotary(x), past.values, past.keys, {.causal = true, .past = &past, .window = 3});
  });
  return cases;
}

Variable adapted_network(Given x) {
  Generator rng{1};
  const nn::Sequential network{nn::Conv1d{3, 4, 2, rng}, nn::BatchNorm{4}, nn::Linear{4, 6, rng},
                               nn::TransformerBlock{6, 2, rng}};
  nn::add_lora(network, {.rank = 2, .alpha = 3}, rng);
  for (const auto& [name, tensor] : network.state()) tensor.copy_from(rng.uniform(tensor.shape(), 0.1, 1));
  network.eval();
  return network(x[0]);
}

}  // namespace

std::vector<OpCase> export_cases() {
  std::vector<OpCase> all = op_cases();
  for (const auto& group : {integer_cases(), size_cases()}) all.insert(all.end(), group.begin(), group.end());
  all.push_back({"adapted_network", {{2, 3, 5}}, adapted_network});
  all.push_back({"linear_cross_entropy", {{5, 3}, {1100, 3}}, [](Given x) {
                   return nn::linear_cross_entropy(x[0], x[1], {}, small_integers(sum(x[0], 1)), 1).mean();
                 }});
  return all;
}

const std::map<std::string, std::string>& refused_cases() {
  static const std::map<std::string, std::string> reasons{
      {"dropout", "Dropout is in training mode"},
      {"attention_dropout", "Dropout is in training mode"},
      {"batch_norm", "batch_norm is in training mode"},
      {"residual_batch_norm", "batch_norm is in training mode"},
      {"own_mask", "masked_select gives a size that depends on the inputs' values"},
      {"lstm_weights", "is written in place"},  // It is the inside of nn::Lstm, which is mapped as a whole.
  };
  return reasons;
}

Inputs inputs_of(const OpCase& op_case, uint64_t seed, std::optional<int> axis, int64_t size) {
  Generator rng{seed};
  Inputs inputs;
  for (Shape shape : op_case.shapes) {
    for (int i = 0; axis && i < shape.rank(); ++i) shape[i] = shape[i] == op_case.shapes[0][*axis] ? size : shape[i];
    inputs.emplace_back(rng.normal(shape, 0, 1));
  }
  return inputs;
}

void export_case(const std::filesystem::path& path, const OpCase& op_case, std::optional<int> axis) {
  std::vector<onnx::Input> inputs;
  for (const Variable& example : inputs_of(op_case, 1)) {
    inputs.push_back({"x" + std::to_string(inputs.size()), example.value(), {}});
    for (int i = 0; axis && i < example.rank(); ++i) {
      if (example.size(i) == op_case.shapes[0][*axis]) inputs.back().dynamic_axes[i] = "n";
    }
  }
  onnx::export_function(path, inputs, [&](const std::vector<Tensor>& x) {
    return std::vector{op_case.op({x.begin(), x.end()})};
  });
}

}  // namespace paddle_dp::test
