#include <cmath>

#include "runtime/core/format.h"
#include "runtime/kernels/samples/collection.h"

namespace paddle_dp::samples {
namespace {

double tolerance_for(DType dtype, double of_float32) {
  if (!is_floating(dtype)) return 0;
  if (dtype == float64) return of_float32 * 1e-6;
  return of_float32 + (dtype == float16 ? 0x1p-9 : (dtype == bfloat16 ? 0x1p-6 : 0));  // Two steps of the rounding.
}

}  // namespace

std::string difference_of(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape())
    return fmt::format("its shape is {}, not {}", actual.shape(), expected.shape());
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
    return fmt::format("element {} is {}, not {}", i, got[i], wanted[i]);
  }
  return "";
}

Tensor Collection::random(const Shape& shape, DType dtype, double low, double high) {
  return rng_.uniform(shape, dtype == uint8 ? std::max(low, 0.0) : low, std::nextafterf(high, low)).to(dtype);
}

void Collection::describe_into(std::string& label, const Tensor& tensor) {
  constexpr size_t long_enough = 160;
  if (tensor && label.size() < long_enough) label += fmt::format(" {}{}", tensor.dtype(), tensor.shape());
}

std::vector<Sample> all_samples() {
  Collection all;
  for (const auto add : {add_map_samples, add_update_samples, add_dropout_samples, add_reduce_samples,
                         add_softmax_samples, add_activation_gradient_samples, add_normalization_samples,
                         add_sort_samples, add_lstm_samples, add_rows_samples, add_matmul_samples,
                         add_attention_samples, add_image_samples, add_batch_norm_samples, add_gru_samples}) {
    add(all);
  }
  return std::move(all.samples);
}

std::string difference_on(Device card, const Sample& sample) {
  const std::vector<Tensor> expected = sample.run(cpu);
  const std::vector<Tensor> actual = sample.run(card);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i]) continue;
    const std::string difference =
        difference_of(actual[i], expected[i], tolerance_for(expected[i].dtype(), sample.tolerance));
    if (!difference.empty()) return fmt::format("{}: in output {}, {}", sample.label, i, difference);
  }
  return "";
}

}  // namespace paddle_dp::samples
