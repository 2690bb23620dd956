// Each of these is linear, and its derivative is another of them, so they have derivatives of any order.
#include <paddle_dp/custom_op.h>
#include <paddle_dp/differentiable.h>
#include <paddle_dp/ops.h>

#include "collectives/core/lengths.h"
#include "executor/step/exchange.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp::differentiable {
namespace {

using Kind = StepExchange::Kind;

// The communicator on which to make the call: inside a step, that of its exchange.
const Communicator& lined_up(const Communicator& world, Kind kind, const Tensor& values) {
  require(values && (kind == Kind::sum || values.rank() > 0), "a differentiable collective cannot take {}{}", values,
          values ? ", which has no rows" : "");
  StepExchange* exchange = StepExchange::current();
  if (exchange == nullptr || !exchange->is_on(world)) return world;
  exchange->line_up(kind, values, StepExchange::in_program);
  return exchange->world();
}

int64_t own_start(const Communicator& world, const Lengths& lengths) {
  return total_of(std::span(lengths).first(world.rank()));
}

}  // namespace

Variable all_gather(const Communicator& world, const Variable& rows) {
  const ReceivedRows all = gather_rows(lined_up(world, Kind::gather, rows.value()), rows.value());
  return record("all_gather", all.rows, {rows}, [world, lengths = all.lengths](Backward& back) {
    back.add(0, slice(all_reduce(world, back.gradient()), 0, own_start(world, lengths), lengths[world.rank()]));
  });
}

Tensor gathered_positions(const Communicator& world, const Variable& rows) {
  const Tensor marks = Tensor::zeros({rows.size(0)}, uint8);
  const Lengths lengths = gather_rows(lined_up(world, Kind::gather, marks), marks).lengths;
  return arange(total_of(lengths), rows.device()).slice(0, own_start(world, lengths), rows.size(0));
}

Variable all_reduce(const Communicator& world, const Variable& values) {
  const Communicator& ranks = lined_up(world, Kind::sum, values.value());
  const Tensor sum = values.value().clone();
  paddle_dp::all_reduce(ranks, sum);
  return record("all_reduce", sum, {values},
                [world](Backward& back) { back.add(0, all_reduce(world, back.gradient())); });
}

Variable all_to_all(const Communicator& world, const Variable& rows, const Lengths& send_lengths) {
  const Communicator& ranks = lined_up(world, Kind::scatter, rows.value());
  const ReceivedRows received =
      scatter_rows(ranks, rows.value(), send_lengths.empty() ? even_lengths(rows.size(0), world.size()) : send_lengths);
  return record("all_to_all", received.rows, {rows},
                [world, lengths = received.lengths, sent = rows.size(0)](Backward& back) {
                  const Variable returned = all_to_all(world, back.gradient(), lengths);
                  // After a veto, a peer may return nothing. The backward must still go on, so that the ranks can
                  // finish.
                  back.add(0, returned.size(0) == sent
                                  ? returned
                                  : Tensor::zeros(returned.shape().with(0, sent), returned.dtype(), returned.device()));
                });
}

}  // namespace paddle_dp::differentiable
