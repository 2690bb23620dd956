// Brings each parameter of an update into the plain form that `UpdateRule::apply` takes.
#include <paddle_dp/ops.h>

#include "imperative/autograd/gradient_control.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

Tensor prepared_gradient(const rule::Preparation& preparation, const Tensor& weight, const Tensor& gradient) {
  Variable result = gradient * preparation.scale;
  if (std::isfinite(preparation.limit)) result = clamp(result, -preparation.limit, preparation.limit);
  return (preparation.l2 == 0 ? result : result + weight * preparation.l2).value();
}

void apply_to_tensors(const UpdateRule& rule, const PlannedUpdate& update, const Tensor& weight, const Tensor& gradient,
                      const std::vector<Tensor>& state) {
  rule.apply({weight, prepared_gradient(update.preparation, weight, gradient), state, update.rate, update.weight_decay,
              update.step});
}

// Some rows of a table, copied out so that a rule can work on them, and later copied back.
class RowCopy {
 public:
  RowCopy(const Tensor& table, const Tensor& rows) : table_(table), rows_(rows) {
    if (!table.is_contiguous()) {  // The kernels take no gaps, so the gaps count as rows that nobody selects.
      const int64_t spacing = table.strides()[0] / table.size(1);
      table_ = Tensor::wrap(table.address(), {(table.size(0) - 1) * spacing + 1, table.size(1)}, table.dtype(),
                            table.device());
      rows_ = Tensor::empty_like(rows);
      launch(Map<fn::Affine>{{static_cast<double>(spacing)}, {rows}, rows_});
    }
    table_ = as_table(table_);
    values_ = Tensor::empty({rows.numel(), table_.size(1)}, table.dtype(), table.device());
    launch(GatherRows{table_, rows_, values_});
  }

  const Tensor& values() const { return values_; }
  void copy_back() const { launch(ScatterRows{values_, rows_, table_}); }

 private:
  Tensor table_, rows_, values_;
};

void apply_to_rows(const UpdateRule& rule, const PlannedUpdate& update, const SelectedRows& sparse) {
  if (sparse.value.numel() == 0) return;
  std::vector copies{RowCopy(update.given.weight, sparse.rows)};
  std::vector<Tensor> state;
  for (const Tensor& table : update.state.tensors) state.push_back(copies.emplace_back(table, sparse.rows).values());
  apply_to_tensors(rule, update, copies[0].values(), as_table(sparse.value), state);
  for (const RowCopy& copy : copies) copy.copy_back();
}

}  // namespace

void run_with_apply(const UpdateRule& rule, std::span<const PlannedUpdate> updates) {
  const NoGrad unrecorded;
  const Autocast full_precision(std::nullopt);
  for (const PlannedUpdate& update : updates) {
    const WeightGradient& given = update.given;
    if (const auto* sparse = std::get_if<SelectedRows>(&given.gradient); sparse != nullptr && !update.every_row) {
      apply_to_rows(rule, update, *sparse);
    } else if (given.weight.numel() > 0) {
      const Shape shape = rule.needs_whole_tensors ? given.parameter.shape() : given.weight.shape();
      std::vector<Tensor> state = update.state.tensors;
      for (Tensor& tensor : state) tensor = tensor.reshape(shape);
      apply_to_tensors(rule, update, given.weight.reshape(shape),
                       autograd::dense_gradient(given.gradient).reshape(shape), state);
    }
  }
}

}  // namespace paddle_dp
