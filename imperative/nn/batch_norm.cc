#include "runtime/kernels/batch_norm.h"

#include <paddle_dp/nn.h>

#include "imperative/autograd/part_context.h"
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

// The order of the recorded inputs.
enum NormInput : uint8_t { of_x, of_weight, of_bias, of_residual };

// What the derivative needs to know of one call on [positions, channels].
struct Normalisation {
  Tensor statistics, coefficients;
  bool is_of_batch;  // Whether the statistics depend on the input.
  bool relu;
  double epsilon;
  AddRestOfBatch add_rest_of_batch;

  Variable plain(const Variable& x, const Variable& weight, const Variable& bias) const {
    Variable centred = cast(x, float64) - statistics[batch_norm::mean];
    Variable inverse = statistics[batch_norm::inverse_deviation];
    if (is_of_batch) {
      const auto over_batch = [&](const Variable& terms) {
        return batch_totals({sum(terms, {0})}, add_rest_of_batch) / statistics[batch_norm::count];
      };
      centred = centred - over_batch(centred);
      inverse = rsqrt(over_batch(centred * centred) + epsilon);
    }
    return cast(centred * inverse * weight + bias, x.dtype());
  }

  // `output` is given only after both a residual and a ReLU.
  void add_gradients(Backward& back, const Tensor& input, const Tensor& output) const {
    const Tensor gradient = back.gradient().value().contiguous();
    const auto room = [&](int which) {
      return back.needs(which) ? back.room_for(which) : Tensor::empty_like(coefficients[0]);
    };
    const BatchNormGradientSums own{.input = input,
                                    .statistics = statistics,
                                    .coefficients = coefficients,
                                    .output = output,
                                    .output_gradient = gradient,
                                    .relu = relu,
                                    .passed_gradient = output ? Tensor::empty_like(gradient) : Tensor{},
                                    .sums = Tensor::empty({2, input.size(1)}, float64, input.device()),
                                    .weight_gradient = room(of_weight),
                                    .bias_gradient = room(of_bias)};
    launch(own);
    back.add(of_weight, own.weight_gradient);  // Of these rows only, as every parameter's gradient is.
    back.add(of_bias, own.bias_gradient);
    const Tensor passed = output ? own.passed_gradient : gradient;
    back.add(of_residual, passed);
    if (!back.needs(of_x)) return;
    if (is_of_batch && add_rest_of_batch) add_rest_of_batch(own.sums);
    const Tensor result = Tensor::empty(input.shape(), input.dtype(), input.device());
    launch(BatchNormInputGradient{input, statistics, coefficients, is_of_batch ? own.sums : Tensor{}, passed,
                                  relu && !output, result});
    back.add(of_x, result);
  }

  Variable record_result(const Tensor& result, const std::vector<Variable>& inputs) const {
    const std::array saved{Saved(inputs[of_x]), Saved(inputs[of_weight]), Saved(inputs[of_bias])};
    const auto derivative = [*this, saved, has_residual = static_cast<bool>(inputs[of_residual]),
                             gate = relu ? Saved(result) : Saved()](Backward& back) {
      const std::vector normalised{back.use(saved[of_x]), back.use(saved[of_weight]), back.use(saved[of_bias])};
      const Tensor output = back.use(gate).value();
      if (!back.is_recorded()) return add_gradients(back, normalised[of_x].value(), has_residual ? output : Tensor{});
      if (back.needs(of_residual)) back.add(of_residual, before_relu(back, gate));
      if (!back.needs(of_x) && !back.needs(of_weight) && !back.needs(of_bias)) return;
      add_gradients_of_twin(back, normalised, [&](const std::vector<Variable>& in) {
        const Variable twin = plain(in[of_x], in[of_weight], in[of_bias]);
        return output ? where_positive(output, twin) : twin;
      });
    };
    return record("batch_norm", result, inputs, derivative);
  }
};

// Empty unless the layer is synchronised, and runs on a part of a batch.
AddRestOfBatch rest_of_batch_for(const BatchNorm& layer, const BatchNormOptions& options) {
  const PartContext* part = PartContext::current();
  if (part == nullptr || !part->add_rest_of_batch || !options.synchronised) return {};
  return [sum = part->add_rest_of_batch, weight = layer.weight](const Tensor& values) { sum(values, weight); };
}

void track_statistics(const BatchNorm& layer, const Tensor& statistics, double momentum) {
  const auto update = [momentum, running_mean = layer.running_mean,
                       running_var = layer.running_var](std::span<const Tensor> given) {
    const auto wide = [&](const Variable& buffer) {
      return buffer.value().to(summing_type(running_mean.dtype())).contiguous();
    };
    const BatchNormTracking op{given[0], momentum, wide(running_mean), wide(running_var)};
    launch(op);
    if (op.running_mean.address() != running_mean.value().address()) running_mean.value().copy_from(op.running_mean);
    if (op.running_var.address() != running_var.value().address()) running_var.value().copy_from(op.running_var);
  };
  const PartContext* part = PartContext::current();
  const std::vector moments{statistics};
  part != nullptr && part->defer ? part->defer(update, moments, {layer.running_mean, layer.running_var})
                                 : update(moments);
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

Variable BatchNorm::operator()(const Variable& x, const Variable& residual) const {
  require_alike("batch_norm", {x});
  require(x.rank() >= 2 && x.size(1) == weight.size(0), "batch_norm: the input {} does not have {} channels on axis 1",
          x.shape(), weight.size(0));
  require(!residual || residual.shape() == x.shape(), "batch_norm: the residual {} does not have the input's shape, {}",
          residual.shape(), x.shape());
  const DType dtype = residual ? promote(x.dtype(), residual.dtype()) : x.dtype();
  if (onnx::Mapping graph{"batch_norm"}) {
    if (is_training()) graph.refuse("is in training mode. Call the model's eval() first");
    std::vector<onnx::Argument> given;
    for (const Variable& each : {x, weight, bias, running_mean, running_var})
      given.emplace_back(graph.cast(each, dtype));
    onnx::Value normal = graph.add("BatchNormalization", given, {{"epsilon", options_.epsilon}});
    if (residual) normal = graph.add("Add", {normal, graph.cast(residual, dtype)});
    return graph.gives((*this)(x, residual),
                       options_.activation == Activation::relu ? graph.add("Relu", {normal}) : normal);
  }
  const auto pixels_of = [&](const Variable& images) { return permute(cast(images, dtype), channels_to_back(x)); };
  const auto wide = [&](const Variable& parameter) { return packed(cast(parameter, summing_type(dtype))); };
  const Variable pixels = pixels_of(x);
  const std::vector inputs{as_rows(packed(pixels)), wide(weight), wide(bias),
                           residual ? as_rows(packed(pixels_of(residual))) : residual};
  const auto table = [&](int64_t rows, DType type) { return Tensor::empty({rows, x.size(1)}, type, x.device()); };
  BatchNormForward op{.input = inputs[of_x].value(),
                      .residual = inputs[of_residual].value(),
                      .weight = inputs[of_weight].value(),
                      .bias = inputs[of_bias].value(),
                      .epsilon = options_.epsilon,
                      .relu = options_.activation == Activation::relu,
                      .statistics = table(batch_norm::rows_of_statistics, float64),
                      .coefficients = table(3, summing_type(dtype)),
                      .output = table(inputs[of_x].size(0), dtype)};
  const AddRestOfBatch add_rest_of_batch = rest_of_batch_for(*this, options_);
  if (is_training()) {
    op.totals = table(batch_norm::rows_of_totals, float64);
    launch(BatchNormTotals{op.input, op.totals});
    if (add_rest_of_batch) add_rest_of_batch(op.totals);
  } else {
    op.running_mean = running_mean.value().to(float64).contiguous();
    op.running_var = running_var.value().to(float64).contiguous();
  }
  launch(op);
  if (is_training()) track_statistics(*this, op.statistics, options_.momentum);
  const Normalisation call{op.statistics, op.coefficients, is_training(), op.relu, op.epsilon, add_rest_of_batch};
  return permute(reshape(call.record_result(op.output, inputs), pixels.shape()), inverse_order(channels_to_back(x)));
}

}  // namespace paddle_dp::nn
