#include "imperative/ops/columns.h"
#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// How [batch, channels, ...] is seen as columns without a copy: a matrix for each sample if the channels lie last in
// memory, and otherwise a matrix of one column for each sample and channel.
struct GroupLayout {
  GroupLayout(const Variable& x, int64_t groups)
      : channels{x.size(0), groups, x.size(1) / groups},
        positions(count_in_axes(x.shape(), 2, x.rank())),
        has_channels_last(x.value().permute(channels_to_back(x)).is_contiguous()) {}

  Shape matrices() const {
    const int64_t width = channels[1] * channels[2];
    return has_channels_last ? Shape{channels[0], positions, width} : Shape{channels[0] * width, positions, 1};
  }
  int64_t group_size() const { return channels[2] * positions; }
  /// A parameter as [groups, channels in each].
  Variable by_group(const Variable& parameter) const { return reshape(parameter, {channels[1], channels[2]}); }
  Tensor mean_of_groups(const Tensor& sums) const { return sum(sums, 2, true).value() / group_size(); }

  Shape channels;  // [batch, groups, channels in each]
  int64_t positions;
  bool has_channels_last;
};

Variable plain_group_norm(const GroupLayout& layout, const std::vector<Variable>& inputs, double epsilon) {
  const Shape& channels = layout.channels;
  const Variable by_channel = layout.has_channels_last ? transpose(inputs[0], 1, 2) : inputs[0];
  const Variable x = widened(reshape(by_channel, {channels[0], channels[1], channels[2], layout.positions}));
  const Variable centred = x - mean(x, {2, 3}, true);
  const Variable normal = (centred - mean(centred, {2, 3}, true)) * rsqrt(variance(x, {2, 3}, true) + epsilon);
  const Variable result = normal * unsqueeze(layout.by_group(inputs[1]), 2) + unsqueeze(layout.by_group(inputs[2]), 2);
  const Variable shaped = reshape(cast(result, inputs[0].dtype()), by_channel.shape());
  return layout.has_channels_last ? transpose(shaped, 1, 2) : shaped;
}

struct GroupStatistics {
  Tensor mean, inverse_deviation;  // float64, in the shape of `GroupLayout::channels` or broadcast to it.
};

// The sums are taken around each group's first value, so that a large mean does not cancel the variance.
GroupStatistics measure_groups(const GroupLayout& layout, const Tensor& input, double epsilon) {
  const Tensor pivots = input.slice(1, 0, 1).reshape(layout.channels).slice(2, 0, 1).to(float64);
  const ColumnMoments moments = column_moments(input, pivots.broadcast_to(layout.channels));
  const Tensor shift = layout.mean_of_groups(moments.plain);
  const Variable variance = relu(layout.mean_of_groups(moments.products) - shift * shift);
  return {(pivots + shift).broadcast_to(layout.channels), rsqrt(variance + epsilon).value()};
}

void add_group_norm_gradients(Backward& back, const GroupLayout& layout, const GroupStatistics& statistics,
                              const Tensor& input, const Tensor& weight) {
  const auto& [mean, inverse] = statistics;
  const Tensor gradient = back.gradient().value().contiguous();
  const ColumnMoments moments = column_moments(input, mean, gradient);
  if (back.needs(1)) back.add(1, flatten(moments.products * inverse));
  if (back.needs(2)) back.add(2, flatten(moments.plain));
  if (!back.needs(0)) return;
  const Tensor factor = inverse * weight;
  back.add(0, map_columns(input, {mean, -layout.mean_of_groups(moments.products * factor) * inverse * inverse,
                                  -layout.mean_of_groups(moments.plain * factor), gradient, factor}));
}

// `x` is in the shape of the layout's matrices.
Variable normalise_groups(const GroupLayout& layout, const Variable& x, const Variable& weight, const Variable& bias,
                          double epsilon) {
  if (x.value().numel() == 0) return plain_group_norm(layout, {x, weight, bias}, epsilon);
  const Tensor input = x.value().contiguous();
  const GroupStatistics statistics = measure_groups(layout, input, epsilon);
  const Tensor result =
      map_columns(input, {statistics.mean, statistics.inverse_deviation * layout.by_group(weight.detach()).value(),
                          layout.by_group(bias.detach()).value()});
  return record("group_norm", result, {x, weight, bias},
                [=, saved = std::array{Saved(x), Saved(weight), Saved(bias)}](Backward& back) {
                  const std::vector inputs{back.use(saved[0]), back.use(saved[1]), back.use(saved[2])};
                  if (back.is_recorded())
                    return add_gradients_of_twin(back, inputs,
                                                 [&](const auto& in) { return plain_group_norm(layout, in, epsilon); });
                  add_group_norm_gradients(back, layout, statistics, inputs[0].value().contiguous(),
                                           layout.by_group(inputs[1]).value());
                });
}

// Opset 17 has no group norm, but an instance norm whose channels are the groups.
Variable export_group_norm(const Variable& x, int64_t groups, const Variable& weight, const Variable& bias,
                           double epsilon) {
  Variable normal = reshape(x, {x.size(0), groups, -1});
  if (onnx::Mapping graph{"group_norm"}) {
    const Tensor ones = Tensor::ones({groups}, x.dtype()), zeros = Tensor::zeros({groups}, x.dtype());
    normal = graph.gives(instance_norm(normal, {}, {}, epsilon),
                         graph.add("InstanceNormalization", {normal, ones, zeros}, {{"epsilon", epsilon}}));
  }
  normal = reshape(normal, x.shape());
  Shape column{x.size(1)};
  while (column.rank() < x.rank() - 1) column.push_back(1);
  if (weight) normal *= reshape(weight, column);
  return cast(bias ? normal + reshape(bias, column) : normal, x.dtype());
}

Variable norm_in_groups(std::string_view op, const Variable& x, int64_t groups, const Variable& weight,
                        const Variable& bias, double epsilon) {
  require_alike(op, {x});
  const Shape channels{x.rank() >= 2 ? x.size(1) : -1};
  require(x.rank() >= 2 && groups > 0 && channels[0] % groups == 0 && (!weight || weight.shape() == channels) &&
              (!bias || bias.shape() == channels),
          "{}: the input {} does not fit the weight {} and the bias {} in {} group(s)", op, x.shape(), weight.shape(),
          bias.shape(), groups);
  if (onnx::is_exporting()) return export_group_norm(x, groups, weight, bias, epsilon);
  const GroupLayout layout(x, groups);
  const Variable in_memory = layout.has_channels_last ? permute(x, channels_to_back(x)) : x;
  const Variable result = reshape(normalise_groups(layout, reshape(in_memory, layout.matrices()),
                                                   weight ? weight : Tensor::ones(channels, float32, x.device()),
                                                   bias ? bias : Tensor::zeros(channels, float32, x.device()), epsilon),
                                  in_memory.shape());
  return layout.has_channels_last ? permute(result, inverse_order(channels_to_back(x))) : result;
}

}  // namespace

Variable group_norm(const Variable& x, int64_t groups, const Variable& weight, const Variable& bias, double epsilon) {
  return norm_in_groups("group_norm", x, groups, weight, bias, epsilon);
}

Variable instance_norm(const Variable& x, const Variable& weight, const Variable& bias, double epsilon) {
  require(x.rank() >= 3, "instance_norm: needs [batch, channels] and at least one more axis, not {}", x.value());
  return norm_in_groups("instance_norm", x, std::max<int64_t>(x.size(1), 1), weight, bias, epsilon);
}

}  // namespace paddle_dp
