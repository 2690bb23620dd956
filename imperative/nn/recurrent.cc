// Sequences run on through their padding. What was computed there is then left out, which needs no special kernel.
#include <paddle_dp/sequence.h>

#include "imperative/ops/gru.h"
#include "imperative/ops/lstm.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

// Where the sequences of a [length, batch, width] tensor end.
class SequenceEnds {
 public:
  SequenceEnds(const Variable& x, const Tensor& lengths) : length_(x.size(0)), batch_(x.size(1)), device_(x.device()) {
    if (!lengths) return;
    require(lengths.shape() == Shape{batch_}, "a batch of {} sequences cannot have the lengths {}", batch_, lengths);
    // Looking the lengths up among the possible ones checks them, also on a card.
    lengths_ = embedding(arange(length_ + 1, device_), lengths).value();
  }

  Variable without_padding(const Variable& x) const {
    return lengths_ ? where(unsqueeze(is_inside(), 2).value(), x, scalar_like(x, 0)) : x;
  }

  // Each sequence backwards, with its padding still behind it.
  Variable reversed(const Variable& x) const {
    return at_times(x, where(is_inside(), lengths() - times() - scalar_like(times(), 1), times()));
  }

  // `states` has the initial one in front.
  Variable final_of(const Variable& states) const { return lengths_ ? at_times(states, lengths_) : states[length_]; }

 private:
  Tensor lengths() const {
    return lengths_ ? lengths_ : Tensor::full({batch_}, static_cast<double>(length_), int64, device_);
  }
  Tensor times() const { return arange(length_, device_).reshape({length_, 1}); }
  Tensor is_inside() const { return less(times(), lengths()); }
  Variable at_times(const Variable& x, const Variable& times) const {
    return embedding(as_rows(x),
                     (times * scalar_like(times, static_cast<double>(batch_)) + arange(batch_, device_)).value());
  }

  int64_t length_, batch_;
  Device device_;
  Tensor lengths_;
};

}  // namespace

Recurrent::Recurrent(Cell cell, int64_t inputs, int64_t width, Generator& rng, const RecurrentOptions& options)
    : cell_(cell),
      width_(width),
      directions_(options.bidirectional ? 2 : 1),
      dropout_(add_module("dropout", Dropout{options.dropout, rng})) {
  require(options.layers > 0 && width > 0, "a recurrent network cannot have {} layers of width {}", options.layers,
          width);
  const int64_t terms = width * (cell == Cell::simple ? 1 : cell == Cell::gru ? 3 : 4);
  const double bound = 1 / std::sqrt(static_cast<double>(width));
  for (int64_t i = 0; i < options.layers * directions_; ++i) {
    const auto add = [&](std::string_view kind, const Shape& shape) {
      const std::string name = fmt::format("{}_l{}{}", kind, i / directions_, i % directions_ == 1 ? "_reverse" : "");
      return add_parameter(name, rng.uniform(shape, -bound, bound));
    };
    weights_.push_back({add("weight_ih", {terms, i < directions_ ? inputs : directions_ * width}),
                        add("weight_hh", {terms, width}), add("bias_ih", {terms}), add("bias_hh", {terms})});
  }
}

// Both of the result are [length + 1, batch, width], the initial state first. The recurrence is never cast to 16 bits.
RecurrentState Recurrent::states_over_time(const Weights& weights, const Variable& x,
                                           const RecurrentState& initial) const {
  const Variable terms = widened(
      linear(x, weights.input, cell_ == Cell::gru ? weights.input_bias : weights.input_bias + weights.hidden_bias));
  const Autocast full_precision(std::nullopt);
  const Variable weight = widened(weights.hidden);
  if (cell_ == Cell::lstm) {
    const Variable states = lstm_over_time(terms, weight, initial.hidden, initial.cell);
    return {states[0], states[1]};
  }
  if (cell_ == Cell::gru) return {gru_over_time(terms, weight, widened(weights.hidden_bias), initial.hidden)};
  std::vector hidden{initial.hidden};
  for (int64_t time = 0; time < x.size(0); ++time) hidden.push_back(tanh(terms[time] + linear(hidden.back(), weight)));
  return {stack(hidden, 0)};
}

RecurrentResult Recurrent::run(const Variable& x, const Tensor& lengths, const RecurrentState& initial) const {
  require(x.rank() == 3 && x.size(2) == weights_[0].input.size(1),
          "a recurrent network needs [batch, length, {}], not {}", weights_[0].input.size(1), x.shape());
  if (onnx::is_exporting()) return export_layers(x, lengths, initial);
  const auto initial_part = [&](const Variable& given, int64_t index) -> Variable {
    const Shape shape{std::ssize(weights_), x.size(0), width_};
    if (!given) return Tensor::zeros({x.size(0), width_}, summing_type(x.dtype()), x.device());
    require(given.shape() == shape, "a recurrent network's initial state must be {}, not {}", shape, given.shape());
    return widened(given[index]);
  };
  const SequenceEnds ends(transpose(x, 0, 1), lengths);
  Variable input = ends.without_padding(transpose(x, 0, 1));
  std::vector<Variable> final_hidden;
  std::vector<Variable> final_cell;
  for (int64_t first = 0; first < std::ssize(weights_); first += directions_) {
    std::vector<Variable> outputs;
    for (int64_t i = first; i < first + directions_; ++i) {
      const auto oriented = [&](const Variable& sequences) {
        return i == first ? sequences : ends.reversed(sequences);
      };
      const RecurrentState states = states_over_time(weights_[i], oriented(input),
                                                     {initial_part(initial.hidden, i), initial_part(initial.cell, i)});
      outputs.push_back(oriented(slice(states.hidden, 0, 1, x.size(1))));
      final_hidden.push_back(ends.final_of(states.hidden));
      if (states.cell) final_cell.push_back(ends.final_of(states.cell));
    }
    input = ends.without_padding(cast(directions_ == 1 ? outputs[0] : concat(outputs, 2), x.dtype()));
    if (first + directions_ < std::ssize(weights_)) input = dropout_(input, {.axis = 1});
  }
  return {transpose(input, 0, 1), {stack(final_hidden, 0), final_cell.empty() ? Variable{} : stack(final_cell, 0)}};
}

}  // namespace paddle_dp::nn
