#include <cfloat>

#include <paddle_dp/nn.h>

#include "imperative/autograd/part_context.h"
#include "imperative/ops/columns.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

// Adds the totals of the rest of the batch; empty if the input is all that counts.
using AddRestOfBatch = std::function<void(const Tensor&)>;

// The sums of `terms` over all parts of the batch, on a new first axis.
Variable batch_totals(const std::vector<Variable>& terms, const AddRestOfBatch& add_rest_of_batch) {
  Variable own = stack(terms, 0);
  if (!add_rest_of_batch) return own;
  add_rest_of_batch(own.value());
  return record("batch_totals", own.value(), {own}, [add_rest_of_batch](Backward& back) {
    back.add(0, batch_totals({back.gradient()}, add_rest_of_batch)[0]);
  });
}

// Rounds float64 values to 12 significant bits, by Veltkamp's splitting.
Tensor leading_bits(const Tensor& values) {
  const Tensor scaled = values * (0x1p41 + 1);
  return scaled - (scaled - values);
}

struct BatchMoments {
  Tensor count, mean, variance;  // float64[channels]. The count is at least 1.
};

// The parts of a batch can only add their sums, and sums of squares would cancel if the mean dwarfs the deviation. So
// each value is split into a pivot of few bits and a small rest. The pivots' sums are exact, and the rests' are small.
BatchMoments moments_of_batch(const Tensor& input, const AddRestOfBatch& add_rest_of_batch) {
  const int64_t rows = input.size(1);
  const Tensor pivot =
      rows > 0 ? leading_bits(input[0][0].to(float64)) : Tensor::zeros({input.size(2)}, float64, input.device());
  const ColumnMoments rest = column_moments(input, pivot);
  const Tensor totals = batch_totals({Tensor::full(pivot.shape(), rows, float64, input.device()), pivot * rows,
                                      pivot * pivot * rows, rest.plain, rest.products + pivot * rest.plain * 2},
                                     add_rest_of_batch)
                            .value();
  const Tensor count = maximum(totals[0], 1).value();
  const Tensor pivots = totals[1];
  const Tensor rests = totals[3];
  const Tensor centre = leading_bits((pivots + rests) / count);
  const Tensor gaps = pivots - centre * count;
  const Tensor shift = (gaps + rests) / count;
  const Tensor squares = (totals[2] - centre * (pivots + gaps)) + (totals[4] - centre * rests * 2);
  return {count, centre + shift, relu(squares / count - shift * shift).value()};
}

// How one call normalises [1, positions, channels].
struct Normalisation {
  Tensor count;  // Of the batch; undefined if the statistics do not depend on the input.
  Tensor mean, inverse_deviation;
  double epsilon;
  AddRestOfBatch add_rest_of_batch;

  Variable plain(const Variable& x, const Variable& weight, const Variable& bias) const {
    Variable centred = cast(x, float64) - mean;
    Variable inverse = inverse_deviation;
    if (count) {
      const auto over_batch = [&](const Variable& terms) {
        return batch_totals({sum(terms, {0, 1})}, add_rest_of_batch) / count;
      };
      centred = centred - over_batch(centred);
      inverse = rsqrt(over_batch(centred * centred) + epsilon);
    }
    return cast(centred * inverse * weight + bias, x.dtype());
  }

  void add_gradients(Backward& back, const Tensor& input, const Tensor& weight, const Tensor& gradient) const {
    const ColumnMoments own = column_moments(input, mean, gradient);
    back.add(1, own.products * inverse_deviation);  // Of these rows only, as every parameter's gradient is.
    back.add(2, own.plain);
    if (!back.needs(0)) return;
    const Tensor factor = inverse_deviation * weight;
    if (!count) return back.add(0, gradient * factor.to(summing_type(gradient.dtype())));
    const Tensor means = batch_totals({own.plain, own.products}, add_rest_of_batch).value() * (-factor / count);
    back.add(0,
             map_columns(input, {mean, means[1] * inverse_deviation * inverse_deviation, means[0], gradient, factor}));
  }

  Variable operator()(const Variable& x, const Variable& weight, const Variable& bias, bool relu) const {
    const Tensor result = map_columns(
        x.value(), {.centre = mean, .slope = inverse_deviation * weight.value(), .offset = bias.value(), .relu = relu});
    const auto derivative = [*this, saved = std::array{Saved(x), Saved(weight), Saved(bias)},
                             gate = relu ? Saved(result) : Saved()](Backward& back) {
      const std::vector inputs{back.use(saved[0]), back.use(saved[1]), back.use(saved[2])};
      if (!back.is_recorded())
        return add_gradients(back, inputs[0].value(), inputs[1].value(), before_relu(back, gate).value().contiguous());
      add_gradients_of_twin(back, inputs, [&](const std::vector<Variable>& in) {
        const Tensor output = back.use(gate).value();
        return output ? where_positive(output, plain(in[0], in[1], in[2])) : plain(in[0], in[1], in[2]);
      });
    };
    return record("batch_norm", result, {x, weight, bias}, derivative);
  }
};

void track_statistics(const BatchNorm& layer, const BatchMoments& batch, double momentum) {
  const auto update = [=, running_mean = layer.running_mean, running_var = layer.running_var] {
    const auto& [count, mean, variance] = batch;
    const Tensor step = greater(count, 1).to(float64) * momentum;  // One value has no variance.
    const Variable unbiased = variance * count / maximum(count - 1, 1);
    // Outside a training step, nothing else keeps one bad batch out of the statistics for good. NaN fails the test.
    const Tensor is_usable = less(unbiased + abs(mean), FLT_MAX);
    const auto move = [&](const Variable& running, const Variable& target) {
      const Variable old = cast(running, float64);
      running.value().copy_from(where(is_usable, old + step * (target - old), old).value());
    };
    move(running_mean, mean);
    move(running_var, unbiased);
  };
  const PartContext* part = PartContext::current();
  part != nullptr && part->defer ? part->defer(update, {layer.running_mean, layer.running_var}) : update();
}

BufferMerge merging_for(const BatchNormOptions& options) {
  return options.synchronised ? BufferMerge::none : BufferMerge::mean;
}

}  // namespace

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options)
    : weight(add_parameter("weight", Tensor::ones({channels}))),
      bias(add_parameter("bias", Tensor::zeros({channels}))),
      running_mean(add_buffer("running_mean", Tensor::zeros({channels}), merging_for(options))),
      running_var(add_buffer("running_var", Tensor::ones({channels}), merging_for(options))),
      options_(options) {}

Variable BatchNorm::operator()(const Variable& x) const {
  require_alike("batch_norm", {x});
  require(x.rank() >= 2 && x.size(1) == weight.size(0), "batch_norm: the input {} does not have {} channels on axis 1",
          x.shape(), weight.size(0));
  const Variable pixels = permute(x, channels_to_back(x));
  const Variable rows = unsqueeze(as_rows(packed(pixels)), 0);

  Normalisation normalise{.epsilon = options_.epsilon};
  if (const PartContext* part = PartContext::current();
      part != nullptr && part->add_rest_of_batch && options_.synchronised) {
    normalise.add_rest_of_batch = [sum = part->add_rest_of_batch, layer = weight](const Tensor& values) {
      sum(values, layer);
    };
  }
  const BatchMoments moments =
      is_training() ? moments_of_batch(rows.value(), normalise.add_rest_of_batch)
                    : BatchMoments{{}, running_mean.value().to(float64).clone(), running_var.value().to(float64)};
  if (is_training()) track_statistics(*this, moments, options_.momentum);
  normalise.count = moments.count;
  normalise.mean = moments.mean;
  normalise.inverse_deviation = rsqrt(moments.variance + options_.epsilon).value();
  const Variable result = normalise(rows, weight, bias, options_.activation == Activation::relu);
  return permute(reshape(result, pixels.shape()), inverse_order(channels_to_back(x)));
}

}  // namespace paddle_dp::nn
