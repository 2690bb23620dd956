#include <numeric>

#include "imperative/ops/support.h"
#include "runtime/core/factored_rows.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// A table of `height` rows that holds the sum of the `values` given for each of `rows`: the adjoint of `embedding`.
Variable sum_into_rows(const Variable& values, const Tensor& rows, int64_t height) {
  return record("sum_into_rows", to_dense({rows, values.value(), height}), {values},
                [rows](Backward& back) { back.add(0, embedding(back.gradient(), rows)); });
}

// Gives the table, which is input 0, the gradient `values` for its `rows`.
void add_to_rows(Backward& back, const Tensor& rows, const Variable& values, int64_t height) {
  if (back.is_recorded()) return back.add(0, sum_into_rows(values, rows, height));
  back.add(0, SelectedRows{rows, values.value(), height});
}

// The gradient outlives the forward pass, and the caller may reuse the memory of its ids meanwhile.
Tensor own_row_numbers(std::string_view op, const Tensor& ids, const Variable& table) {
  require(table.rank() >= 1, "{}: the table needs at least one axis, not {}", op, table.value());
  return as_indices(op, ids, table.device()).reshape({ids.numel()}).clone();
}

Tensor bag_of_each_id(const Tensor& offsets, int64_t id_count) {
  Tensor bags = Tensor::empty({id_count}, int64, offsets.device());
  launch(GroupOfPosition{offsets.slice(0, 0, offsets.numel() - 1), bags});
  return bags;
}

// What each id's row is multiplied by; undefined if that is always 1.
Tensor weights_in_bags(const Tensor& rows, const Tensor& offsets, const BagOptions& options, DType dtype) {
  if (!options.padding_id && options.pooling == BagPooling::sum) return {};
  const Device device = rows.device();
  const int64_t count = rows.numel();
  Tensor weights = options.padding_id
                       ? not_equal(rows, Tensor::from<int64_t>({*options.padding_id}).to(device)).to(dtype)
                       : Tensor::full({count}, 1, dtype, device);
  if (options.pooling == BagPooling::sum) return weights;
  const Tensor sizes = Tensor::empty({offsets.numel() - 1, 1}, dtype, device);
  launch(SumRows{weights.reshape({count, 1}), arange(count, device), offsets, {}, sizes});
  const Variable size_of_own_bag = reshape(embedding(sizes, bag_of_each_id(offsets, count)), {count});
  return (weights / maximum(size_of_own_bag, scalar_like(sizes, 1))).value();
}

Variable dots_with_copied_rows(const Variable& table, const Tensor& ids, const Variable& vectors) {
  return squeeze(matmul(embedding(table, ids), unsqueeze(vectors, 2)), 2);
}

// The gradients of `embedding_dot`. Neither makes a row for each id.
void add_gradients_of_dots(Backward& back, const Tensor& table, const Tensor& rows, const Tensor& vectors) {
  const Tensor weights = back.gradient().value().reshape({rows.numel()});
  const Tensor starts = (Variable(arange(vectors.size(0) + 1, rows.device())) *
                         scalar_like(rows, static_cast<double>(back.gradient().size(1))))
                            .value();
  if (back.needs(1)) {
    const Tensor sums = Tensor::empty(vectors.shape(), table.dtype(), table.device());
    launch(SumRows{table, rows, starts, weights, sums});
    back.add(1, sums);
  }
  back.add(0, FactoredRows{rows, bag_of_each_id(starts, rows.numel()), weights, vectors, table.size(0)});
}

// The row-major positions in `x` that `gather` reads, as a vector.
Tensor flat_positions(std::string_view op, const Variable& x, int axis, const Tensor& index) {
  axis = x.shape().axis(axis);
  const Tensor chosen = as_indices(op, index, x.device());
  Variable positions = Tensor::zeros({}, int64, x.device());
  for (int i = 0; i < x.rank(); ++i) {
    require(index.rank() == x.rank() && (i == axis || index.size(i) <= x.size(i)),
            "{}: the index {} does not fit {} on axis {}", op, index, x.value(), axis);
    Shape along_axis{index.size(i)};
    while (along_axis.rank() < x.rank() - i) along_axis.push_back(1);
    // Looking the index up among the valid ones checks it, also on a card.
    const Variable coordinates = i == axis ? embedding(arange(x.size(i), x.device()), chosen)
                                           : reshape(arange(index.size(i), x.device()), along_axis);
    positions = positions * scalar_like(positions, static_cast<double>(x.size(i))) + coordinates;
  }
  return positions.value().reshape({index.numel()});
}

Variable spread(std::string_view op, const Variable& x, int axis, const Tensor& index, const Variable& values) {
  require(values.shape() == index.shape(), "{}: the values {} do not fit the index {}", op, values.value(), index);
  const Variable flat = reshape(cast(values, is_floating(x.dtype()) ? x.dtype() : float64), {index.numel()});
  return cast(reshape(sum_into_rows(flat, flat_positions(op, x, axis, index), x.value().numel()), x.shape()),
              x.dtype());
}

}  // namespace

Tensor arange(int64_t count, Device device) {
  const Tensor numbers = Tensor::empty({count}, int64);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count, 0);
  return numbers.to(device);
}

Variable embedding(const Variable& table, const Tensor& ids) {
  const Tensor rows = own_row_numbers("embedding", ids, table);
  const Tensor values = Tensor::empty(table.shape().with(0, rows.numel()), table.dtype(), table.device());
  launch(GatherRows{as_table(table.value()), rows, as_table(values)});
  Shape shape = ids.shape();
  for (int axis = 1; axis < table.rank(); ++axis) shape.push_back(table.size(axis));
  return record("embedding", values.reshape(shape), {table}, [rows, whole = table.shape()](Backward& back) {
    add_to_rows(back, rows, reshape(back.gradient(), whole.with(0, rows.numel())), whole[0]);
  });
}

Variable embedding_dot(const Variable& table, const Tensor& ids, const Variable& vectors) {
  require(table.rank() == 2 && ids.rank() == 2 && vectors.shape() == Shape{ids.size(0), table.size(1)},
          "embedding_dot: needs a matrix, ids [n, k] and vectors [n, its width], not {}, {} and {}", table.value(), ids,
          vectors.value());
  const Variable x = cast(vectors, table.dtype());
  require_alike("embedding_dot", {table, x});
  if (is_half(table.dtype())) return dots_with_copied_rows(table, ids, x);
  const Tensor rows = own_row_numbers("embedding_dot", ids, table);
  const Tensor dots = Tensor::empty(ids.shape(), table.dtype(), table.device());
  launch(DotRows{as_table(table.value()), rows, as_table(x.value()), dots});
  return record("embedding_dot", dots, {table, x},
                [rows, saved_table = Saved(table), saved_x = Saved(x)](Backward& back) {
                  const Variable whole = back.use(saved_table);
                  const Variable factors = back.use(saved_x);
                  if (!back.is_recorded())
                    return add_gradients_of_dots(back, as_table(whole.value()), rows, as_table(factors.value()));
                  add_gradients_of_twin(back, {whole, factors}, [&](const std::vector<Variable>& inputs) {
                    return dots_with_copied_rows(inputs[0], rows.reshape(back.gradient().shape()), inputs[1]);
                  });
                });
}

Variable embedding_bag(const Variable& table, const Tensor& ids, const Tensor& offsets, const BagOptions& options) {
  require_alike("embedding_bag", {table});
  require(table.rank() == 2 && ids.rank() == 1 && offsets.rank() == 1 && offsets.numel() > 0,
          "embedding_bag: needs a matrix, a vector of ids and a vector of offsets, not {}, {} and {}", table.value(),
          ids, offsets);
  const Tensor rows = own_row_numbers("embedding_bag", ids, table);
  const Tensor starts = own_row_numbers("embedding_bag", offsets, table);
  const Tensor weights = weights_in_bags(rows, starts, options, summing_type(table.dtype()));
  const Tensor bags = Tensor::empty({starts.numel() - 1, table.size(1)}, table.dtype(), table.device());
  launch(SumRows{as_table(table.value()), rows, starts, weights, bags});
  return record("embedding_bag", bags, {table}, [rows, starts, weights, height = table.size(0)](Backward& back) {
    const Variable values = embedding(back.gradient(), bag_of_each_id(starts, rows.numel()));
    add_to_rows(back, rows, weights ? values * unsqueeze(weights, 1) : values, height);
  });
}

Variable gather(const Variable& x, int axis, const Tensor& index) {
  return reshape(embedding(reshape(x, {x.value().numel()}), flat_positions("gather", x, axis, index)), index.shape());
}

Variable scatter_add(const Variable& x, int axis, const Tensor& index, const Variable& values) {
  return x + spread("scatter_add", x, axis, index, values);
}

Variable scatter(const Variable& x, int axis, const Tensor& index, const Variable& values) {
  const Variable written = spread("scatter", x, axis, index, broadcast_to(scalar_like(x, 1), index.shape()));
  return where(written.value(), spread("scatter", x, axis, index, values), x);
}

}  // namespace paddle_dp
