// A plug-in that gives XPU cards their add, ReLU and matmul. Loading it is enough: see docs/xpu.md.
#include <string>

#include "models/examples/xpu_kernels/card_math.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/matmul.h"

namespace dp = paddle_dp;

namespace {

void check(int code, const std::string& call) {
  if (code != 0) throw dp::DeviceError(call + " failed with error " + std::to_string(code));
}

template <class Function>
bool has_plain_floats(const dp::Map<Function>& op) {
  const auto is_plain = [](const dp::Tensor& x) { return x.dtype() == dp::float32 && x.is_contiguous(); };
  return is_plain(op.output) && std::ranges::all_of(op.inputs, is_plain);
}

// A kernel gets every use of its primitive, and leaves to the host those that it does not handle.
void add(const dp::Map<dp::fn::Add>& op, const dp::Stream& stream) {
  if (!has_plain_floats(op)) return dp::run_on_host(op, stream);
  check(card_add(stream.native(), op.inputs[0].data<float>(), op.inputs[1].data<float>(), op.output.data<float>(),
                 op.output.numel()),
        "card_add");
}

void relu(const dp::Map<dp::fn::Relu>& op, const dp::Stream& stream) {
  if (!has_plain_floats(op)) return dp::run_on_host(op, stream);
  check(card_relu(stream.native(), op.inputs[0].data<float>(), op.output.data<float>(), op.output.numel()),
        "card_relu");
}

CardMatrix matrix_of(const dp::Tensor& batch, int64_t index) {
  const dp::MatrixLayout layout(batch);
  return {batch.slice(0, index, 1).data<float>(), layout.leading, layout.transposed};
}

void matmul(const dp::Matmul& op, const dp::Stream& stream) {
  if (op.output.dtype() != dp::float32) return dp::run_on_host(op, stream);
  for (int64_t i = 0; i < op.output.size(0); ++i) {
    check(card_matmul(stream.native(), matrix_of(op.left, i), matrix_of(op.right, i), op.bias.data<float>(),
                      op.output.slice(0, i, 1).data<float>(), op.output.size(1), op.output.size(2), op.left.size(2)),
          "card_matmul");
  }
  if (op.relu) relu({{}, {op.output}, op.output}, stream);
}

const dp::KernelRegistration kernels[] = {
    {dp::DeviceKind::xpu, add}, {dp::DeviceKind::xpu, relu}, {dp::DeviceKind::xpu, matmul}};

}  // namespace
