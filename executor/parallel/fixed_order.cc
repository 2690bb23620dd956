#include "executor/parallel/fixed_order.h"

#include <paddle_dp/collectives.h>

#include "imperative/autograd/node.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

// `add` adds its second argument to its first. An odd term is carried up.
template <class Term, class Add>
Term sum_up_the_tree(std::vector<Term> terms, const Add& add) {
  for (size_t width = 1; width < terms.size(); width *= 2) {
    for (size_t left = 0; left + width < terms.size(); left += 2 * width) add(terms[left], terms[left + width]);
  }
  return terms[0];
}

// Repeats of a row are added up at each node, so that every later addition has two terms.
void merge_if_sparse(const Variable& parameter) {
  autograd::Leaf& leaf = autograd::Access::leaf(parameter);
  if (std::holds_alternative<SelectedRows>(leaf.gradient)) autograd::merged_gradient(leaf);
}

Gradient take_gradient(const Variable& parameter) {
  Gradient gradient = parameter.gradient();
  if (auto* dense = std::get_if<Tensor>(&gradient)) *dense = dense->clone();
  parameter.clear_gradient();
  return gradient;
}

}  // namespace

void ShardSums::end_shard(bool is_last) {
  std::ranges::for_each(parameters_, merge_if_sparse);
  for (int64_t place = count_++; place % 2 == 1; place /= 2) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (std::holds_alternative<std::monostate>(subtrees_.back()[i])) continue;
      autograd::Access::parameter_node(parameters_[i]).collect(subtrees_.back()[i]);
      merge_if_sparse(parameters_[i]);
    }
    subtrees_.pop_back();
  }
  if (!is_last) std::ranges::transform(parameters_, std::back_inserter(subtrees_.emplace_back()), take_gradient);
}

void sum_in_fixed_order(const Communicator& world, const Tensor& tensor) {
  // Two terms have one order, and shared memory follows this tree by itself.
  if (world.size() <= 2 || world.backend() == "shm") return all_reduce(world, tensor);
  const Tensor whole = tensor.reshape({tensor.numel()});
  const Tensor own = own_part(world, whole);
  const Tensor received = Tensor::empty({world.size() * own.numel()}, own.dtype(), own.device());
  all_to_all(world, whole, received);
  std::vector<Tensor> terms(world.size());
  for (int rank = 0; rank < world.size(); ++rank) terms[rank] = received.slice(0, rank * own.numel(), own.numel());
  const auto add = [](const Tensor& sum, const Tensor& term) { launch(Map<fn::Add>{{}, {sum, term}, sum}); };
  all_gather(world, sum_up_the_tree(terms, add), whole);
}

SelectedRows sum_in_fixed_order(const Communicator& world, const SelectedRows& sparse) {
  const Tensor counts = all_gather(world, Tensor::from<int64_t>({sparse.rows.numel()}));
  const Tensor rows = all_gather(world, sparse.rows);
  const Tensor values = all_gather(world, sparse.value);
  std::vector<SelectedRows> terms;
  int64_t start = 0;
  for (const int64_t count : counts.values<int64_t>()) {
    terms.push_back({rows.slice(0, start, count), values.slice(0, start, count), sparse.height});
    start += count;
  }
  return sum_up_the_tree(terms, [](SelectedRows& sum, const SelectedRows& term) {
    if (term.rows.numel() > 0) sum = merge_rows(std::get<SelectedRows>(autograd::add_gradients(sum, term)));
  });
}

}  // namespace paddle_dp
