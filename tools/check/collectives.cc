// Every rank can make every rank's input, and so knows each result without a collective.
#include <cmath>
#include <utility>

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

#include "runtime/core/format.h"
#include "tools/check/checks.h"

namespace paddle_dp::check {
namespace {

// Small whole numbers, whose sums are exact. Only the first two ranks have a 2, which keeps products small.
Tensor input_of(int rank, int64_t length, DType dtype) {
  return Generator(rank).uniform({length}, rank < 2 ? 0 : 0.9, rank < 2 ? 3 : 1.9).to(int32).to(dtype);
}

Tensor reduced_inputs(int ranks, int64_t length, DType dtype, ReduceOp op) {
  Variable total = input_of(0, length, float64);
  for (int rank = 1; rank < ranks; ++rank) {
    const Variable next = input_of(rank, length, float64);
    if (op == ReduceOp::sum || op == ReduceOp::mean) total = total + next;
    if (op == ReduceOp::product) total = total * next;
    if (op == ReduceOp::min || op == ReduceOp::max)
      total = op == ReduceOp::min ? minimum(total, next) : maximum(total, next);
  }
  return (op == ReduceOp::mean ? total / ranks : total).value().to(dtype);
}

// Rank 1 gets nothing, and rank 0 its share too.
Lengths uneven_lengths(int64_t total, int ranks) {
  Lengths lengths = even_lengths(total, ranks);
  if (ranks > 1) lengths[0] += std::exchange(lengths[1], 0);
  return lengths;
}

void check_reductions(const Communicator& world, DType dtype, int64_t length, ReduceOp op, Findings& findings) {
  const std::string what = fmt::format("of {} {} with op {}", length, dtype, static_cast<int>(op));
  const auto own_input = [&] { return input_of(world.rank(), length, dtype).to(world.device()); };
  const Tensor expected = reduced_inputs(world.size(), length, dtype, op);
  const Tensor tensor = own_input();
  all_reduce(world, tensor, op);
  findings.compare("all_reduce " + what, tensor, expected, 1e-6);

  const Tensor at_root = own_input();
  reduce(world, at_root, 0, op);
  findings.compare("reduce " + what, at_root, world.rank() == 0 ? expected : own_input(), 1e-6);

  const Tensor whole = own_input();
  reduce_scatter(world, whole, own_part(world, whole), op);
  findings.compare("reduce_scatter " + what, own_part(world, whole), own_part(world, expected), 1e-6);
  const Lengths lengths = uneven_lengths(length, world.size());
  const Tensor part = Tensor::empty({lengths[world.rank()]}, dtype, world.device());
  reduce_scatter(world, own_input(), part, op, lengths);
  findings.compare("uneven reduce_scatter " + what, part, own_part(world, expected, lengths), 1e-6);
}

void check_moves(const Communicator& world, int64_t length, Findings& findings) {
  const Device device = world.device();
  const int last = world.size() - 1;
  const Tensor common = input_of(0, length, int32);
  const Tensor tensor = world.rank() == last ? common.to(device) : Tensor::zeros({length}, int32, device);
  broadcast(world, tensor, last);
  findings.compare("broadcast", tensor, common, 0);

  for (const Lengths& lengths : {even_lengths(length, world.size()), uneven_lengths(length, world.size())}) {
    findings.compare("all_gather", all_gather(world, own_part(world, common, lengths).to(device)), common, 0);
    const int64_t own = lengths[world.rank()];
    const Tensor part = Tensor::empty({own}, int32, device);
    const Tensor gathered = Tensor::zeros({length}, int32, device);
    scatter(world, common.to(device), part, last, lengths);
    gather(world, part, gathered, 0, lengths);
    if (world.rank() == 0) findings.compare("scatter and gather", gathered, common, 0);
    const Tensor received = Tensor::empty({world.size() * own}, int32, device);
    all_to_all(world, input_of(world.rank(), length, int32).to(device), received, lengths, Lengths(world.size(), own));
    for (int peer = 0; peer <= last; ++peer) {
      findings.compare("all_to_all", received.slice(0, peer * own, own),
                       own_part(world, input_of(peer, length, int32), lengths), 0);
    }
  }
}

void check_messages(const Communicator& world, int64_t length, Findings& findings) {
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const Tensor received = Tensor::empty({length}, float32, world.device());
  const Work sending =
      start_send(world, input_of(world.rank(), length, float32).to(world.device()), (world.rank() + 1) % world.size());
  receive(world, received, previous);
  sending.wait();
  findings.compare("a message", received, input_of(previous, length, float32), 0);
}

// Several are under way at once, while their inputs and scratch room are freed and new ones of those sizes are made.
void check_started(const Communicator& world, Findings& findings) {
  const int64_t length = 1000 * world.size();
  std::vector<Tensor> parts;
  std::vector<Work> started;
  for (const DType dtype : {float32, float32, float16, float16, float32}) {
    parts.push_back(Tensor::empty({1000}, dtype, world.device()));
    started.push_back(
        start_reduce_scatter(world, input_of(world.rank(), length, dtype).to(world.device()), parts.back()));
  }
  for (const Work& work : started) work.wait();
  const Tensor expected = own_part(world, reduced_inputs(world.size(), length, float32, ReduceOp::sum));
  for (const Tensor& part : parts) findings.compare("a started reduce_scatter", part, expected, 0);
}

void check_edges(const Communicator& world, Findings& findings) {
  const float own = world.rank() == world.size() - 1 ? NAN : 1;
  const Tensor extremes = Tensor::from<float>({own, 2}).to(world.device());
  all_reduce(world, extremes, ReduceOp::max);
  findings.compare("a maximum with a NaN", extremes, Tensor::from<float>({NAN, 2}), 0);
  const Tensor bits = Tensor::full({2}, 1 << (world.rank() % 2), int16, world.device());
  all_reduce(world, bits, ReduceOp::bitwise_or);
  findings.compare("a bitwise or", bits, Tensor::full({2}, world.size() > 1 ? 3 : 1), 0);
  const Tensor halves = Tensor::full({3}, 60000, float16, world.device());
  all_reduce(world, halves, ReduceOp::mean);
  findings.compare("a mean of large float16 values", halves, Tensor::full({3}, 60000), 0);
}

void check_sparse(const Communicator& world, int64_t height, Findings& findings) {
  const auto rows_of = [&](int rank, Device device) {
    const int64_t count = rank == 1 ? 0 : 300;
    const Tensor rows = Generator(rank).uniform({count}, 0, static_cast<double>(height) - 0.5).to(int64);
    return SelectedRows{rows.to(device), input_of(rank, count * 8, float32).reshape({count, 8}).to(device), height};
  };
  Variable expected = Tensor::zeros({height, 8});
  for (int rank = 0; rank < world.size(); ++rank) expected = expected + to_dense(rows_of(rank, cpu));
  const SelectedRows own = rows_of(world.rank(), world.device());
  findings.compare("sparse all_reduce", to_dense(all_reduce(world, own)), expected.value(), 0);
  findings.compare("sparse broadcast", to_dense(broadcast(world, own)), to_dense(rows_of(0, cpu)), 0);
}

}  // namespace

Findings check_collectives(const Communicator& world) {
  Findings findings{fmt::format("dense and sparse, on {} rank(s)", world.size())};
  const int64_t length = 33 * world.size();
  for (const DType dtype : {float16, bfloat16, float64, uint8, int8, int16, int32, int64}) {
    check_reductions(world, dtype, length, is_floating(dtype) ? ReduceOp::sum : ReduceOp::max, findings);
  }
  for (const ReduceOp op : {ReduceOp::mean, ReduceOp::min, ReduceOp::product})
    check_reductions(world, float32, length, op, findings);
  for (const int64_t other_length : {0, 1, 300'001}) {
    check_reductions(world, float32, other_length, ReduceOp::sum, findings);
    check_moves(world, other_length, findings);
    check_messages(world, other_length, findings);
  }
  check_moves(world, length, findings);
  check_started(world, findings);
  check_edges(world, findings);
  for (const int64_t height : {20, 1000, 20'000}) check_sparse(world, height, findings);
  return findings;
}

}  // namespace paddle_dp::check
