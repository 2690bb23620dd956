#include "imperative/ops/gru.h"

#include "imperative/ops/products.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/gru.h"

namespace paddle_dp {
namespace {

Variable plain_gru(const std::vector<Variable>& inputs) {
  const int64_t width = inputs[3].size(1);
  std::vector hidden{inputs[3]};
  for (int64_t time = 0; time < inputs[0].size(0); ++time) {
    const auto input = split(inputs[0][time], 1, {2 * width, width});
    const auto own = split(linear(hidden.back(), inputs[1], inputs[2]), 1, {2 * width, width});
    const auto reset_and_update = split(sigmoid(input[0] + own[0]), 1, {width, width});
    const Variable candidate = tanh(input[1] + reset_and_update[0] * own[1]);
    hidden.push_back(candidate + reset_and_update[1] * (hidden.back() - candidate));
  }
  return stack(hidden, 0);
}

void gru_derivative(Backward& back, const Tensor& weight, const Tensor& gates, const Tensor& candidates,
                    const Tensor& states) {
  const int64_t length = gates.size(0);
  const Tensor from_outputs = back.gradient().value().contiguous();
  const Tensor of_input_terms = Tensor::empty_like(gates);
  const Tensor of_hidden_terms = Tensor::empty_like(gates);
  const Tensor from_terms = Tensor::zeros(states[0].shape(), states.dtype(), states.device());
  const Tensor carried = from_terms.clone();
  ProductSeries series;
  for (int64_t time = length - 1; time >= 0; --time) {
    launch(GruCellGradient{gates[time], candidates[time], states[time], from_outputs[time + 1], from_terms, carried,
                           of_input_terms[time], of_hidden_terms[time]});
    multiply_into(from_terms, of_hidden_terms[time], weight, {}, false, &series);
  }
  back.add(0, of_input_terms);
  const Tensor rows = as_rows(of_hidden_terms).value();
  if (back.needs(1)) {
    const Tensor room = back.room_for(1);
    multiply_into(room, rows.transpose(0, 1), as_rows(states.slice(0, 0, length)).value());
    back.add(1, room);
  }
  back.add(2, rows);
  if (back.needs(3)) back.add(3, from_outputs[0] + from_terms + carried);
}

}  // namespace

Variable gru_over_time(const Variable& input_terms, const Variable& weight, const Variable& bias,
                       const Variable& hidden) {
  require_alike("gru", {input_terms, weight, bias, hidden});
  const Autocast full_precision(std::nullopt);
  const std::vector inputs{input_terms, weight, bias, hidden};
  if (input_terms.value().numel() == 0) return plain_gru(inputs);

  const Tensor terms = input_terms.value().contiguous();
  const Tensor offsets = bias.value().contiguous();
  const Tensor gates = Tensor::empty_like(terms);
  const Tensor candidates = Tensor::empty(terms.shape().with(2, hidden.size(1)), terms.dtype(), terms.device());
  const Tensor states = Tensor::empty(candidates.shape().with(0, terms.size(0) + 1), terms.dtype(), terms.device());
  states[0].copy_from(hidden.value());
  const Tensor columns = weight.value().transpose(0, 1);
  ProductSeries series;
  for (int64_t time = 0; time < gates.size(0); ++time) {
    multiply_into(gates[time], states[time], columns, {}, false, &series);
    launch(GruCell{terms[time], offsets, states[time], gates[time], candidates[time], states[time + 1]});
  }
  const std::array saved{Saved(input_terms), Saved(weight), Saved(bias), Saved(hidden), Saved(states)};
  return record("gru", states, inputs, [saved, gates, candidates](Backward& back) {
    if (!back.is_recorded())
      return gru_derivative(back, back.use(saved[1]).value(), gates, candidates, back.use(saved[4]).value());
    add_gradients_of_twin(back, {back.use(saved[0]), back.use(saved[1]), back.use(saved[2]), back.use(saved[3])},
                          plain_gru);
  });
}

}  // namespace paddle_dp
