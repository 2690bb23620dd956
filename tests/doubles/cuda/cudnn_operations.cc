// What each operation of a cuDNN graph computes.
#include <algorithm>
#include <cmath>

#include "tests/doubles/cuda/cudnn_graph.h"

namespace paddle_dp::doubles {
namespace {

bool broadcasts_to(const FourSizes& part, const FourSizes& whole, bool groups_heads) {
  for (int axis = 0; axis < 4; ++axis) {
    if (part[axis] != whole[axis] && part[axis] != 1 && (axis != 1 || !groups_heads || whole[1] % part[1] != 0))
      return false;
  }
  return true;
}

double apply_pointwise(cudnnPointwiseMode_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT:
      return x > b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_LT:
      return x < b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND:
      return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return t != 0 ? x : b;
    default:
      violation("the double of cuDNN lacks this pointwise mode");
  }
}

void compute_pointwise(const BackendDescriptor& function, const GraphOperands& operands, GraphValues& y) {
  const auto mode = function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  if (mode == CUDNN_POINTWISE_GEN_INDEX) {
    const auto axis = function.one<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    return y.for_each([&](const FourSizes& at, double& number) { number = static_cast<double>(at.at(axis)); });
  }
  std::vector<const GraphValues*> inputs;
  for (const auto name : {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                          CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    if (!operands.contains(name)) break;
    demand(broadcasts_to(inputs.emplace_back(operands.at(name))->shape, y.shape, false),
           "a pointwise operand does not fit");
  }
  y.for_each([&](const FourSizes& at, double& number) {
    std::array<double, 3> given{NAN, NAN, NAN};
    for (size_t i = 0; i < inputs.size(); ++i) given[i] = inputs[i]->numbers[inputs[i]->offset(at, y.shape)];
    number = apply_pointwise(mode, given[0], given[1], given[2]);
  });
}

void compute_reduction(const BackendDescriptor& function, GraphValues& x, GraphValues& y) {
  const auto reduction = function.one<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
  const bool adds = reduction == CUDNN_REDUCE_TENSOR_ADD;
  demand((adds || reduction == CUDNN_REDUCE_TENSOR_MAX) && broadcasts_to(y.shape, x.shape, true),
         "a reduction does not fit");
  std::ranges::fill(y.numbers, adds ? 0 : -INFINITY);
  x.for_each([&](const FourSizes& at, double number) {
    double& result = y.numbers[y.offset(at, x.shape)];
    result = adds ? result + number : std::max(result, number);
  });
}

void compute_product(const GraphOperands& operands, GraphValues& c) {
  const GraphValues& a = *operands.at(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
  const GraphValues& b = *operands.at(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
  const FourSizes whole_b{c.shape[0], c.shape[1], a.shape[3], c.shape[3]};
  demand(a.shape == FourSizes{c.shape[0], c.shape[1], c.shape[2], b.shape[2]} && b.shape[3] == c.shape[3] &&
             broadcasts_to(b.shape, whole_b, true),
         "the shapes of a product in a graph do not fit");
  c.for_each([&](const FourSizes& at, double& sum) {
    const auto size = [&](cudnnBackendAttributeName_t name, int64_t most) {
      const auto given = operands.find(name);
      const int64_t real = given == operands.end() ? most : static_cast<int64_t>(given->second->numbers.at(at[0]));
      demand(real >= 0 && real <= most, "a sequence is longer than its graph allows");
      return real;
    };
    if (at[2] >= size(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, c.shape[2]) ||
        at[3] >= size(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, c.shape[3]))
      return;
    const double* row = &a.numbers[a.offset({at[0], at[1], at[2], 0}, a.shape)];
    const double* column = &b.numbers[b.offset({at[0], at[1], 0, at[3]}, whole_b)];
    const int64_t terms = size(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, a.shape[3]);
    for (int64_t k = 0; k < terms; ++k) sum += row[k] * column[k * c.shape[3]];
  });
}

// In an attention graph, that is what a reshape means.
void compute_transpose(const GraphValues& x, GraphValues& y) {
  demand(y.shape == FourSizes{x.shape[0], x.shape[1], x.shape[3], x.shape[2]}, "a reshape is no transposition");
  y.for_each([&](const FourSizes& at, double& number) {
    number = x.numbers[x.offset({at[0], at[1], at[3], at[2]}, x.shape)];
  });
}

void compute_convolution(const BackendDescriptor& geometry, GraphValues& x, GraphValues& w, GraphValues& y,
                         const GraphValues& written) {
  const auto padding = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto after = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const auto stride = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const auto dilation = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const auto length = [&](int i) {
    return 1 +
           (x.shape[i + 2] + padding.at(i) + after.at(i) - (w.shape[i + 2] - 1) * dilation.at(i) - 1) / stride.at(i);
  };
  const int64_t groups = x.shape[1] / w.shape[1];
  demand(y.shape == FourSizes{x.shape[0], w.shape[0], length(0), length(1)} && x.shape[1] % w.shape[1] == 0 &&
             w.shape[0] % groups == 0,
         "a convolution's descriptors do not fit");
  demand(geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
             geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
         "the filter is flipped, or sums are narrow");
  const int64_t taps = w.shape[2] * w.shape[3];
  const int64_t pixels = x.shape[2] * x.shape[3];
  y.for_each([&](const FourSizes& at, double& result) {
    const int64_t first_channel = at[1] * groups / w.shape[0] * w.shape[1];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = at[2] * stride[0] + tap / w.shape[3] * dilation[0] - padding[0];
      const int64_t column = at[3] * stride[1] + tap % w.shape[3] * dilation[1] - padding[1];
      if (row < 0 || row >= x.shape[2] || column < 0 || column >= x.shape[3]) continue;
      double* xs = &x.numbers[x.offset({at[0], first_channel, row, column}, x.shape)];
      double* ws = &w.numbers[at[1] * w.shape[1] * taps + tap];
      for (int64_t c = 0; &written == &y && c < w.shape[1]; ++c) result += xs[c * pixels] * ws[c * taps];
      for (int64_t c = 0; &written == &x && c < w.shape[1]; ++c) xs[c * pixels] += result * ws[c * taps];
      for (int64_t c = 0; &written == &w && c < w.shape[1]; ++c) ws[c * taps] += result * xs[c * pixels];
    }
  });
}

}  // namespace

cudnnBackendAttributeName_t result_of(const BackendDescriptor& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_REDUCTION_YDESC;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_MATMUL_CDESC;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_RESHAPE_YDESC;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      return CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW;
    default:
      violation("the double of cuDNN lacks this operation");
  }
}

void compute_operation(const BackendDescriptor& operation, const GraphOperands& operands) {
  using Name = cudnnBackendAttributeName_t;
  GraphValues& result = *operands.at(result_of(operation));
  const auto convolve = [&](Name geometry, Name x, Name w, Name y, Name alpha, Name beta) {
    demand(operation.one<float>(alpha) == 1 && operation.one<float>(beta) == 0, "the double only overwrites");
    compute_convolution(operation.child(geometry), *operands.at(x), *operands.at(w), *operands.at(y), result);
  };
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return compute_pointwise(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR), operands, result);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return compute_reduction(operation.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC),
                               *operands.at(CUDNN_ATTR_OPERATION_REDUCTION_XDESC), result);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return compute_product(operands, result);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return compute_transpose(*operands.at(CUDNN_ATTR_OPERATION_RESHAPE_XDESC), result);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
    default:
      return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
  }
}

}  // namespace paddle_dp::doubles
