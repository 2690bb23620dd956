// The mapping of the recurrent networks: a node of ONNX's for each layer.
#include <paddle_dp/sequence.h>

#include "imperative/ops/support.h"

namespace paddle_dp::nn {

// `x` and the output are [length, batch, ...], and the states [directions, batch, width].
RecurrentResult Recurrent::export_layer(int64_t first, const Variable& x, const Tensor& lengths,
                                        const RecurrentState& initial) const {
  onnx::Mapping graph("a recurrent layer");
  const bool is_lstm = cell_ == Cell::lstm, is_gru = cell_ == Cell::gru;
  using Order = std::vector<int64_t>;
  const Tensor gates = Tensor::from(is_lstm ? Order{0, 3, 1, 2} : is_gru ? Order{1, 0, 2} : Order{0});
  const auto in_onnx_order = [&](Variable Weights::*which) {
    std::vector<Variable> directions;
    for (int64_t i = first; i < first + directions_; ++i) {
      const Variable& whole = weights_[i].*which;
      directions.push_back(reshape(embedding(reshape(whole, {gates.numel(), -1}), gates), whole.shape()));
    }
    return cast(stack(directions, 0), x.dtype());
  };
  onnx::Attributes attributes{{"hidden_size", width_}, {"direction", directions_ == 2 ? "bidirectional" : "forward"}};
  if (is_gru) attributes["linear_before_reset"] = 1;
  const std::vector<onnx::Value> values =
      graph.add_with_outputs(is_lstm ? 3 : 2,
                             is_lstm  ? "LSTM"
                             : is_gru ? "GRU"
                                      : "RNN",
                             {x, in_onnx_order(&Weights::input), in_onnx_order(&Weights::hidden),
                              concat({in_onnx_order(&Weights::input_bias), in_onnx_order(&Weights::hidden_bias)}, 1),
                              graph.cast(lengths, int32), graph.cast(initial.hidden, x.dtype()),
                              graph.cast(is_lstm ? initial.cell : Variable{}, x.dtype())},
                             attributes);
  const auto given = [&](int output, const Shape& shape) {
    return graph.gives_uncomputed(Tensor::zeros(shape, x.dtype(), x.device()), values[output]);
  };
  const Shape state{directions_, x.size(1), width_};
  return {given(0, {x.size(0), directions_, x.size(1), width_}),
          {given(1, state), is_lstm ? given(2, state) : Tensor{}}};
}

RecurrentResult Recurrent::export_layers(const Variable& x, const Tensor& lengths,
                                         const RecurrentState& initial) const {
  Variable input = transpose(x, 0, 1);
  std::vector<Variable> hidden, cells;
  for (int64_t first = 0; first < std::ssize(weights_); first += directions_) {
    const auto part = [&](const Variable& all) {
      // X2Paddle needs the initial state spelt out.
      return all ? slice(all, 0, first, directions_)
                 : Tensor::zeros({directions_, x.size(0), width_}, x.dtype(), x.device());
    };
    const RecurrentState before{part(initial.hidden), part(initial.cell)};
    const auto [output, after] = export_layer(first, first == 0 ? input : dropout_(input), lengths, before);
    input = flatten(transpose(output, 1, 2), 2);
    // ONNX's engines end an empty sequence with zeros.
    const auto at_end = [&](const Variable& last, const Variable& start) {
      return widened(lengths ? where(unsqueeze(lengths, 1), last, start) : last);
    };
    hidden.push_back(at_end(after.hidden, before.hidden));
    if (after.cell) cells.push_back(at_end(after.cell, before.cell));
  }
  return {transpose(input, 0, 1), {concat(hidden, 0), cells.empty() ? Variable{} : concat(cells, 0)}};
}

}  // namespace paddle_dp::nn
