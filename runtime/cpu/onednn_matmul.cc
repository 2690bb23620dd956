#include "runtime/cpu/onednn_matmul.h"

#include "runtime/cpu/onednn.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

struct MatmulPlan {
  dnnl::matmul primitive;
  onednn::Layout left, right, bias, output, scratch;
  onednn::Layout packed;  // Of the right matrix, as the primitive takes it.
};

onednn::Layout layout_of_matrices(const Tensor& matrices) {
  const MatrixLayout layout(matrices);
  const int64_t each = layout.leading * matrices.size(layout.transposed ? 2 : 1);
  return {onednn::dims(matrices.shape()),
          onednn::type_of(matrices.dtype()),
          {each, layout.transposed ? 1 : layout.leading, layout.transposed ? layout.leading : 1}};
}

MatmulPlan make_matmul_plan(const Matmul& op) {
  MatmulPlan plan{.left = layout_of_matrices(op.left),
                  .right = layout_of_matrices(op.right),
                  .bias = op.bias ? layout_of_matrices(op.bias.reshape({1, 1, -1})) : onednn::Layout(),
                  .output = layout_of_matrices(op.output)};
  const onednn::Layout any(onednn::dims(op.right.shape()), onednn::type_of(op.right.dtype()),
                           dnnl::memory::format_tag::any);
  const auto description = onednn::describe<dnnl::matmul>(
      onednn::common_attributes(),
      std::tie(plan.left, op.packed_right != nullptr ? any : plan.right, plan.bias, plan.output));
  plan.primitive = dnnl::matmul(description);
  plan.scratch = description.scratchpad_desc();
  plan.packed = description.weights_desc();
  return plan;
}

}  // namespace

bool has_native_bfloat16() {
  constexpr auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  static const bool has_it = (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
  return has_it;
}

void run_on_onednn(const Matmul& op) {
  const MatrixLayout left(op.left);
  const MatrixLayout right(op.right);
  const MatmulPlan& plan =
      onednn::cached_plan({op.output.size(1), op.output.size(2), op.left.size(2), left.leading, left.transposed,
                           right.leading, right.transposed, static_cast<bool>(op.bias), op.packed_right != nullptr,
                           static_cast<int64_t>(op.output.dtype())},
                          [&] { return make_matmul_plan(op); });
  const Tensor scratch = onednn::room_for(plan.scratch);
  dnnl::stream stream(onednn::engine());
  dnnl::memory plain = onednn::memory(plan.right, op.right);
  dnnl::memory weights = plain;
  if (op.packed_right != nullptr) {
    if (op.starts_series) *op.packed_right = onednn::room_for(plan.packed);
    weights = onednn::memory(plan.packed, *op.packed_right);
    if (op.starts_series) dnnl::reorder(plain, weights).execute(stream, plain, weights);
  }
  std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_SRC, onednn::memory(plan.left, op.left)},
                                                  {DNNL_ARG_WEIGHTS, weights},
                                                  {DNNL_ARG_DST, onednn::memory(plan.output, op.output)},
                                                  {DNNL_ARG_SCRATCHPAD, onednn::memory(plan.scratch, scratch)}};
  if (op.bias) arguments[DNNL_ARG_BIAS] = onednn::memory(plan.bias, op.bias);
  plan.primitive.execute(stream, arguments);
  stream.wait();
  if (op.relu) launch(Map<fn::Relu>{{}, {op.output}, op.output});
}

}  // namespace paddle_dp
