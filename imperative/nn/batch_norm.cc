#include <cfloat>

#include <paddle_dp/nn.h>

#include "imperative/autograd/part_context.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp::nn {
namespace {

// Adds the totals of the rest of the batch; empty if the input is all that counts.
using AddRestOfBatch = std::function<void(const Tensor&)>;

// In float64: each column's sum of `a`, its sum of `a` * `b`, and how many rows there are.
struct ColumnTotals {
  ColumnTotals(const Tensor& a, const Tensor& b) : all(Tensor::zeros({3, a.size(1)}, float64, a.device())) {
    if (a.numel() > 0) launch(ColumnSums{a, b, all.slice(0, 0, 2)});
    row(2).fill(static_cast<double>(a.size(0)));
  }

  Tensor sums() const { return row(0); }
  Tensor products() const { return row(1); }
  Variable count() const { return maximum(row(2), scalar_like(all, 1)); }
  Tensor row(int64_t index) const { return all.slice(0, index, 1).reshape({all.size(1)}); }

  Tensor all;
};

struct ColumnStatistics {
  Tensor mean, inverse_deviation;  // float64[channels]
  bool from_batch;                 // Whether they depend on the input, and so take part in its gradient.
  AddRestOfBatch add_rest_of_batch;
};

Tensor transform_columns(const Tensor& input, const Tensor& other, const std::vector<Variable>& coefficients,
                         bool relu) {
  Tensor output = Tensor::empty_like(input);
  const Tensor table = stack(coefficients, 0).value().to(summing_type(input.dtype()));
  if (input.numel() > 0) launch(ColumnAffine{input, other, table, output, relu});
  return output;
}

void batch_norm_derivative(Backward& back, const ColumnStatistics& statistics, const Tensor& input,
                           const Tensor& weight, const Tensor& gradient) {
  const Tensor& mean = statistics.mean;
  const Tensor& inverse = statistics.inverse_deviation;
  const ColumnTotals totals(gradient, input);
  const auto along_normal = [&] { return (totals.products() - totals.sums() * mean) * inverse; };
  back.add(1, along_normal());  // Of these rows only, as every parameter's gradient is.
  back.add(2, totals.sums().clone());
  if (!back.needs(0)) return;

  const Variable factor = inverse * weight;
  if (!statistics.from_batch) return back.add(0, gradient * factor.value().to(summing_type(gradient.dtype())));
  if (statistics.add_rest_of_batch) statistics.add_rest_of_batch(totals.all);
  const Variable slope = -factor / totals.count();
  back.add(0, transform_columns(input, gradient,
                                {mean, slope * along_normal() * inverse, slope * totals.sums(), factor}, false));
}

// `rows` is [positions, channels].
Variable normalise(const Variable& rows, const Variable& weight, const Variable& bias,
                   const ColumnStatistics& statistics, bool relu) {
  const Tensor input = rows.value().contiguous();
  const Tensor result = transform_columns(
      input, {}, {statistics.mean, statistics.inverse_deviation * weight.detach(), bias.detach()}, relu);
  const auto derivative = [statistics, x = Saved(input), w = Saved(weight),
                           gate = relu ? Saved(result) : Saved()](Backward& back) {
    const Variable gradient = before_relu(back, gate);
    batch_norm_derivative(back, statistics, back.use(x).value(), back.use(w).value(), gradient.value().contiguous());
  };
  return record("batch_norm", result, {rows, weight, bias}, derivative, Derivatives::first_only);
}

// Returns the batch's mean and variance, and sees to the running ones.
std::pair<Variable, Variable> measure_batch(const BatchNorm& layer, const Tensor& rows, double momentum,
                                            const AddRestOfBatch& add_rest_of_batch) {
  const ColumnTotals totals(rows, rows);
  if (add_rest_of_batch) add_rest_of_batch(totals.all);
  const Variable count = totals.count();
  const Variable mean = totals.sums() / count;
  const Variable variance = relu(totals.products() / count - mean * mean);
  const auto update = [=, running_mean = layer.running_mean, running_var = layer.running_var] {
    const Variable step = greater(count, scalar_like(count, 1)).to(float64) * momentum;  // One value has no variance.
    const Variable unbiased = variance * count / maximum(count - 1, scalar_like(count, 1));
    // Outside a training step, nothing else keeps one bad batch out of the statistics for good. NaN fails the test.
    const Tensor is_usable = greater(scalar_like(unbiased, FLT_MAX), unbiased + abs(mean));
    const auto move = [&](const Variable& running, const Variable& target) {
      const Variable old = cast(running, float64);
      running.value().copy_from(where(is_usable, old + step * (target - old), old).value());
    };
    move(running_mean, mean);
    move(running_var, unbiased);
  };
  const PartContext* part = PartContext::current();
  part != nullptr && part->defer ? part->defer(update, {layer.running_mean, layer.running_var}) : update();
  return {mean, variance};
}

BufferMerge merging_for(const BatchNormOptions& options) {
  return options.synchronised ? BufferMerge::none : BufferMerge::mean;
}

}  // namespace

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options)
    : weight(add_parameter("weight", Tensor::full({channels}, 1))),
      bias(add_parameter("bias", Tensor::zeros({channels}))),
      running_mean(add_buffer("running_mean", Tensor::zeros({channels}), merging_for(options))),
      running_var(add_buffer("running_var", Tensor::full({channels}, 1), merging_for(options))),
      options_(options) {}

Variable BatchNorm::operator()(const Variable& x) const {
  require_alike("batch_norm", {x});
  require(x.rank() >= 2 && x.size(1) == weight.size(0), "batch_norm: the input {} does not have {} channels on axis 1",
          x.shape(), weight.size(0));
  Shape channels_to_back{0};
  Shape channels_to_front{0, x.rank() - 1};
  for (int axis = 2; axis < x.rank(); ++axis) channels_to_back.push_back(axis), channels_to_front.push_back(axis - 1);
  channels_to_back.push_back(1);
  const Variable pixels = permute(x, channels_to_back);
  const Variable rows = as_rows(pixels);

  ColumnStatistics statistics{.from_batch = is_training()};
  if (const PartContext* part = PartContext::current();
      part != nullptr && part->add_rest_of_batch && options_.synchronised) {
    statistics.add_rest_of_batch = [sum = part->add_rest_of_batch, layer = weight](const Tensor& values) {
      sum(values, layer);
    };
  }
  const auto [mean, variance] =
      is_training() ? measure_batch(*this, rows.value().contiguous(), options_.momentum, statistics.add_rest_of_batch)
                    : std::pair(cast(running_mean, float64), cast(running_var, float64));
  statistics.mean = mean.value();
  statistics.inverse_deviation = (1 / sqrt(variance + options_.epsilon)).value();
  const Variable result = normalise(rows, weight, bias, statistics, options_.activation == Activation::relu);
  return permute(reshape(result, pixels.shape()), channels_to_front);
}

}  // namespace paddle_dp::nn
