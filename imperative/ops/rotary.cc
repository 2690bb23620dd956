#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// Turns the first pairs by the angles of these cosines and sines. Its gradient is the turn back.
Variable turn(const Variable& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  const int64_t pairs = cosines.size(-1);
  const auto member = [&](const Tensor& whole, int64_t which) {
    return interleaved ? whole.slice(-1, which, pairs, 2) : whole.slice(-1, which * pairs, pairs);
  };
  const Tensor& input = x.value();
  const Tensor first = member(input, 0);
  const Tensor second = member(input, 1);
  const int64_t rest = x.size(-1) - 2 * pairs;
  if (onnx::is_exporting()) {
    const std::vector turned{first * cosines - second * sines, second * cosines + first * sines};
    const Variable joined = cast(interleaved ? flatten(stack(turned, -1), -2).value() : concat(turned, -1), x.dtype());
    return rest == 0 ? joined : concat({joined, slice(x, -1, 2 * pairs, rest)}, -1);
  }
  const Tensor result = Tensor::empty(x.shape(), x.dtype(), x.device());
  launch(Map<fn::Subtract>{{}, {first * cosines, second * sines}, member(result, 0)});
  launch(Map<fn::Add>{{}, {second * cosines, first * sines}, member(result, 1)});
  result.slice(-1, 2 * pairs, rest).copy_from(input.slice(-1, 2 * pairs, rest));
  return record("rotary", result, {x},
                [=](Backward& back) { back.add(0, turn(back.gradient(), cosines, -sines, interleaved)); });
}

}  // namespace

Variable rotary(const Variable& x, const RotaryOptions& options) {
  require_alike("rotary", {x});
  require(x.rank() >= 2 && x.size(-1) > 0 && (options.frequencies || (x.size(-1) % 2 == 0 && options.base > 0)),
          "rotary: needs [..., length, an even width] and a positive base, not {} and {}", x.value(), options.base);
  const int64_t most_pairs = x.size(-1) / 2;
  const Tensor frequencies =
      options.frequencies
          ? options.frequencies
          : exp(arange(most_pairs).to(float64) * (-std::log(options.base) / static_cast<double>(most_pairs))).value();
  require(frequencies.rank() == 1 && frequencies.numel() <= most_pairs, "rotary: the frequencies {} do not fit {}",
          frequencies, x.value());
  const Tensor positions = options.positions ? options.positions : arange(x.size(-2));
  const bool has_batch =
      positions.rank() == 2 && x.rank() > 2 && (positions.size(0) == x.size(0) || positions.size(0) == 1);
  require((positions.rank() == 1 || has_batch) && positions.size(-1) == x.size(-2),
          "rotary: the positions {} do not fit {}", positions, x.value());
  Shape column{x.size(-2), 1};
  while (has_batch && column.rank() < x.rank()) column.insert(0, column.rank() + 1 == x.rank() ? positions.size(0) : 1);
  // In float32, the angle at position 100,000 would be off by up to 0.004. But ONNX's engines have no other.
  const DType wide = summing_type(x.dtype());
  const DType exact = onnx::is_exporting() ? wide : float64;
  const Tensor angles = positions.to(x.device()).to(exact).reshape(column) * frequencies.to(x.device()).to(exact);
  return turn(x, cos(angles).value().to(wide), sin(angles).value().to(wide), options.interleaved);
}

}  // namespace paddle_dp
