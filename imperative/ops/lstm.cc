#include "imperative/ops/lstm.h"

#include "imperative/ops/products.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/lstm.h"

namespace paddle_dp {
namespace {

Variable plain_lstm(const std::vector<Variable>& inputs) {
  const Variable& weight = inputs[1];
  std::vector hidden{inputs[2]};
  std::vector cell{inputs[3]};
  for (int64_t time = 0; time < inputs[0].size(0); ++time) {
    const auto gates = split(inputs[0][time] + linear(hidden.back(), weight), 1, std::vector(4, weight.size(1)));
    cell.push_back(sigmoid(gates[1]) * cell.back() + sigmoid(gates[0]) * tanh(gates[2]));
    hidden.push_back(sigmoid(gates[3]) * tanh(cell.back()));
  }
  return stack({stack(hidden, 0), stack(cell, 0)}, 0);
}

void lstm_derivative(Backward& back, const Tensor& weight, const Tensor& gates, const Tensor& states) {
  const int64_t length = gates.size(0);
  const Tensor cells = states[1];
  const Tensor from_hidden = back.gradient().value()[0];
  const Tensor from_cells = back.gradient().value()[1];
  const Tensor gate_gradients = Tensor::empty_like(gates);
  const Tensor hidden_gradient = from_hidden[length].clone();
  const Tensor cell_gradient = from_cells[length].clone();
  ProductSeries series;
  for (int64_t time = length - 1; time >= 0; --time) {
    const LstmCellGradient op{gates[time],     cells[time],   cells[time + 1],
                              hidden_gradient, cell_gradient, gate_gradients[time]};
    launch(op);
    multiply_into(hidden_gradient, op.gate_gradients, weight, {}, false, &series);
    launch(Map<fn::Add>{{}, {hidden_gradient, from_hidden[time]}, hidden_gradient});
    launch(Map<fn::Add>{{}, {cell_gradient, from_cells[time]}, cell_gradient});
  }
  back.add(0, gate_gradients);
  if (back.needs(1)) {
    const Tensor room = back.room_for(1);
    multiply_into(room, as_rows(gate_gradients).value().transpose(0, 1),
                  as_rows(states[0].slice(0, 0, length)).value());
    back.add(1, room);
  }
  back.add(2, hidden_gradient);
  back.add(3, cell_gradient);
}

}  // namespace

Variable lstm_over_time(const Variable& input_terms, const Variable& weight, const Variable& hidden,
                        const Variable& cell) {
  require_alike("lstm", {input_terms, weight, hidden, cell});
  const Autocast full_precision(std::nullopt);
  const std::vector inputs{input_terms, weight, hidden, cell};
  if (input_terms.value().numel() == 0) return plain_lstm(inputs);

  const Tensor terms = input_terms.value().contiguous();
  const Tensor gates = Tensor::empty_like(terms);
  const Tensor states =
      Tensor::empty({2, gates.size(0) + 1, hidden.size(0), hidden.size(1)}, gates.dtype(), gates.device());
  const Tensor hiddens = states[0];
  const Tensor cells = states[1];
  hiddens[0].copy_from(hidden.value());
  cells[0].copy_from(cell.value());
  const Tensor columns = weight.value().transpose(0, 1);
  ProductSeries series;
  for (int64_t time = 0; time < gates.size(0); ++time) {
    multiply_into(gates[time], hiddens[time], columns, {}, false, &series);
    launch(LstmCell{terms[time], cells[time], gates[time], cells[time + 1], hiddens[time + 1]});
  }
  const std::array saved{Saved(input_terms), Saved(weight), Saved(hidden), Saved(cell), Saved(states)};
  return record("lstm", states, inputs, [saved, gates](Backward& back) {
    if (!back.is_recorded())
      return lstm_derivative(back, back.use(saved[1]).value(), gates, back.use(saved[4]).value());
    add_gradients_of_twin(back, {back.use(saved[0]), back.use(saved[1]), back.use(saved[2]), back.use(saved[3])},
                          plain_lstm);
  });
}

}  // namespace paddle_dp
