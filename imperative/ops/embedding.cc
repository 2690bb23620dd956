#include "imperative/ops/row_ops.h"
#include "runtime/core/factored_rows.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

// What each id's row is multiplied by; undefined if that is always 1.
Tensor weights_in_bags(const Tensor& rows, const Tensor& offsets, const BagOptions& options, DType dtype) {
  if (!options.padding_id && options.pooling == BagPooling::sum) return {};
  const Device device = rows.device();
  const int64_t count = rows.numel();
  Tensor weights =
      options.padding_id ? not_equal(rows, *options.padding_id).to(dtype) : Tensor::ones({count}, dtype, device);
  if (options.pooling == BagPooling::sum) return weights;
  const Tensor sizes = Tensor::empty({offsets.numel() - 1, 1}, dtype, device);
  launch_for("embedding_bag", rows, SumRows{weights.reshape({count, 1}), arange(count, device), offsets, {}, sizes});
  const Variable size_of_own_bag = reshape(embedding(sizes, group_of_each_position(offsets, count)), {count});
  return (weights / maximum(size_of_own_bag, 1)).value();
}

// A weight of 0 would not hide a padding row that holds NaN or infinity. So the padding ids are moved to one more bag,
// at the end, whose sum is dropped. Their number is not needed on the host, so a card is not waited for.
Tensor sum_bags_without(int64_t padding_id, const Tensor& table, const Tensor& rows, const Tensor& offsets,
                        const Tensor& weights) {
  const int64_t count = rows.numel();
  const int64_t bags = offsets.numel() - 1;
  const Tensor all = arange(count, rows.device());
  const Tensor is_kept = not_equal(rows, padding_id).to(int64);
  const Tensor sizes = Tensor::empty({bags, 1}, int64, rows.device());
  launch_for("embedding_bag", rows, SumRows{is_kept.reshape({count, 1}), all, offsets, {}, sizes});
  const Tensor starts = pad(pad(cumsum(sizes.reshape({bags}), 0), {1, 0}), {0, 1}, {.value = count}).value();
  const Variable kept_so_far = cumsum(is_kept, 0);
  const Tensor places = where(is_kept, kept_so_far - 1, sum(is_kept) + all - kept_so_far).value();
  const auto moved = [&](const Tensor& each) { return put_distinct_rows(each, places, count).value(); };
  const Tensor sums = Tensor::empty({bags + 1, table.size(1)}, table.dtype(), table.device());
  launch_for("embedding_bag", table, SumRows{as_table(table), moved(rows), starts, moved(weights), sums});
  return sums.slice(0, 0, bags);
}

Tensor sum_bags(const Tensor& table, const Tensor& rows, const Tensor& offsets, const Tensor& weights) {
  Tensor sums = Tensor::empty({offsets.numel() - 1, table.size(1)}, table.dtype(), table.device());
  launch_for("embedding_bag", table, SumRows{as_table(table), rows, offsets, weights, sums});
  return sums;
}

Variable bags_in_plain_ops(const Variable& table, const Tensor& rows, const Tensor& offsets,
                           const BagOptions& options) {
  const Tensor bags = group_of_each_position(offsets, rows.numel()).reshape({-1, 1});
  const Tensor counts = not_equal(rows, options.padding_id.value_or(-1)).reshape({-1, 1});
  const auto sum_in_bags = [&](const Variable& terms) {
    const Tensor zeros = Tensor::zeros({offsets.numel() - 1, terms.size(1)}, table.dtype(), table.device());
    return scatter_add(zeros, 0, bags.broadcast_to(terms.shape()), terms);
  };
  const Variable sums = sum_in_bags(where(counts, embedding(table, rows), 0));
  return options.pooling == BagPooling::sum ? sums : sums / maximum(sum_in_bags(counts), 1);
}

Variable dots_with_copied_rows(const Variable& table, const Tensor& ids, const Variable& vectors) {
  return squeeze(matmul(embedding(table, ids), unsqueeze(vectors, 2)), 2);
}

// The gradients of `embedding_dot`. Neither makes a row for each id.
void add_gradients_of_dots(Backward& back, const Tensor& table, const Tensor& rows, const Tensor& vectors) {
  const Tensor weights = back.gradient().value().reshape({rows.numel()});
  const Tensor starts = arange(vectors.size(0) + 1, rows.device()) * back.gradient().size(1);
  if (back.needs(1)) {
    const Tensor sums = Tensor::empty(vectors.shape(), table.dtype(), table.device());
    launch(SumRows{table, rows, starts, weights, sums});
    back.add(1, sums);
  }
  back.add(0, FactoredRows{rows, group_of_each_position(starts, rows.numel()), weights, vectors, table.size(0)});
}

}  // namespace

Variable embedding(const Variable& table, const Tensor& ids) {
  if (onnx::is_exporting() && is_stored_narrow(table)) return embedding(autocast(table), ids);
  const Variable rows = take_rows("embedding", table.value(), table, ids);
  return is_stored_narrow(table) ? cast(rows, float32) : rows;
}

Variable embedding_dot(const Variable& table, const Tensor& ids, const Variable& vectors) {
  require(table.rank() == 2 && ids.rank() == 2 && vectors.shape() == Shape{ids.size(0), table.size(1)},
          "embedding_dot: needs a matrix, ids [n, k] and vectors [n, its width], not {}, {} and {}", table.value(), ids,
          vectors.value());
  if (is_stored_narrow(table) || onnx::is_exporting()) return dots_with_copied_rows(table, ids, vectors);
  const Variable x = cast(vectors, table.dtype());
  require_alike("embedding_dot", {table, x});
  if (is_half(table.dtype())) return dots_with_copied_rows(table, ids, x);
  const Tensor rows = own_row_numbers("embedding_dot", ids, table);
  const Tensor dots = Tensor::empty(ids.shape(), table.dtype(), table.device());
  launch_for("embedding_dot", table.value(), DotRows{as_table(table.value()), rows, as_table(x.value()), dots});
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
  if (is_stored_narrow(table)) return embedding_bag(table.value().to(float32), ids, offsets, options);
  require_alike("embedding_bag", {table});
  require(table.rank() == 2 && ids.rank() == 1 && offsets.rank() == 1 && offsets.numel() > 0,
          "embedding_bag: needs a matrix, a vector of ids and a vector of offsets, not {}, {} and {}", table.value(),
          ids, offsets);
  const Tensor rows = own_row_numbers("embedding_bag", ids, table);
  const Tensor starts = own_row_numbers("embedding_bag", offsets, table);
  if (onnx::is_exporting()) return bags_in_plain_ops(table, rows, starts, options);
  const Tensor weights = weights_in_bags(rows, starts, options, summing_type(table.dtype()));
  const Tensor bags = options.padding_id ? sum_bags_without(*options.padding_id, table.value(), rows, starts, weights)
                                         : sum_bags(table.value(), rows, starts, weights);
  return record("embedding_bag", bags, {table}, [rows, starts, weights, height = table.size(0)](Backward& back) {
    const Variable values = embedding(back.gradient(), group_of_each_position(starts, rows.numel()));
    if (!weights) return add_to_rows(back, rows, values, height);
    const Tensor column = weights.reshape({rows.numel(), 1});
    add_to_rows(back, rows, where(column, values * column, 0), height);
  });
}

}  // namespace paddle_dp
