#include <limits>

#include "runtime/cuda/kernels/fold.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp::cuda {
namespace {

// A contiguous [outer, length, inner] tensor, by the outputs that its middle axis is reduced into.
template <class T>
struct ReducedAxis {
  Elements<T> elements;
  int64_t length;
  Divisor inner;

  PADDLE_DP_PORTABLE int64_t offset(int64_t output, int64_t i) const {
    return (output / inner * length + i) * inner + output % inner;
  }
};

template <class T>
PADDLE_DP_PORTABLE T worst(bool for_largest) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::has_infinity) {
    return for_largest ? -Limits::infinity() : Limits::infinity();
  } else {
    return for_largest ? Limits::lowest() : Limits::max();
  }
}

// A load brings `Terms` terms of one output, or one term of each of `Outputs` outputs.
template <class T, int Terms, int Outputs>
struct ReduceValues {
  using Value = Pack<T, Outputs>;
  Reduction kind;
  ReducedAxis<T> input;
  Elements<T> output;

  PADDLE_DP_PORTABLE T of_two(T a, T b) const {
    if (kind == Reduction::sum) return a + b;
    return kind == Reduction::max ? math::max(a, b) : math::min(a, b);
  }
  PADDLE_DP_PORTABLE Value identity() const {
    return repeated<Outputs>(kind == Reduction::sum ? T{0} : worst<T>(kind == Reduction::max));
  }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    for (int k = 0; k < Outputs; ++k) a[k] = of_two(a[k], b[k]);
    return a;
  }
  PADDLE_DP_PORTABLE Value term(int64_t at, int64_t i) const {
    const auto loaded = load<Terms * Outputs>(input.elements, input.offset(at * Outputs, i * Terms));
    Value value;
    for (int k = 0; k < Outputs; ++k) value[k] = loaded[k];
    for (int k = 1; k < Terms; ++k) value[0] = of_two(value[0], loaded[k]);
    return value;
  }
  PADDLE_DP_PORTABLE void finish(int64_t at, const Value& value) const {
    for (int k = 0; k < Outputs; ++k) output.set(at * Outputs + k, value[k]);
  }
};

template <class T>
struct FindExtremes {
  struct Value {
    T value;
    int64_t position;
  };
  bool largest;
  ReducedAxis<T> input;
  int64_t* positions;

  PADDLE_DP_PORTABLE bool beats(T a, T b) const { return (largest ? a > b : a < b) || (a != a && b == b); }
  PADDLE_DP_PORTABLE Value identity() const { return {worst<T>(largest), INT64_MAX}; }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
  }
  PADDLE_DP_PORTABLE Value term(int64_t at, int64_t i) const { return {input.elements[input.offset(at, i)], i}; }
  PADDLE_DP_PORTABLE void finish(int64_t at, Value best) const { positions[at] = best.position; }
};

template <class T>
void reduce_as(const Reduce& op, const Stream& stream) {
  const ReducedAxis<T> input{op.input, op.input.size(1), op.input.size(2)};
  const FoldSize size{op.output.numel(), input.length, input.inner == 1 ? Adjacent::terms : Adjacent::outputs};
  if (op.kind == Reduction::argmax || op.kind == Reduction::argmin) {
    return fold_all(size, FindExtremes<T>{op.kind == Reduction::argmax, input, op.output.data<int64_t>()}, stream);
  }
  if constexpr (std::is_same_v<T, float>) {
    const FoldSize packs = size.in_packs(pack_width);
    if (size.adjacent == Adjacent::terms && fit_packs(input.length, {op.input}))
      return fold_all(packs, ReduceValues<T, pack_width, 1>{op.kind, input, op.output}, stream);
    if (fit_packs(input.inner, {op.input}))
      return fold_all(packs, ReduceValues<T, 1, pack_width>{op.kind, input, op.output}, stream);
  }
  fold_all(size, ReduceValues<T, 1, 1>{op.kind, input, op.output}, stream);
}

void reduce(const Reduce& op, const Stream& stream) {
  if (op.input.dtype() == int64) return reduce_as<int64_t>(op, stream);
  op.input.dtype() == float64 ? reduce_as<double>(op, stream) : reduce_as<float>(op, stream);
}

// One launch takes as many tensors as its arguments can list. A term is a pack, or what is left of a tensor.
struct SquaresOfTensors : Summing<double> {
  static constexpr int capacity = 128;
  struct Input {
    Elements<float> elements;
    int64_t count;
  };
  Input inputs[capacity];
  double* sums;

  PADDLE_DP_PORTABLE int64_t length(int64_t tensor) const { return divide_up(inputs[tensor].count, pack_width); }
  PADDLE_DP_PORTABLE double term(int64_t tensor, int64_t pack) const {
    const Elements<float> elements = inputs[tensor].elements;
    const int64_t first = pack * pack_width;
    const int64_t last = math::min(first + pack_width, inputs[tensor].count);
    double sum = 0;
    if (last - first == pack_width && elements.dtype != float64 && is_pack_aligned(elements.first)) {
      const auto values = load<pack_width>(elements, first);
      for (int k = 0; k < pack_width; ++k) sum += static_cast<double>(values[k]) * values[k];
      return sum;
    }
    for (int64_t i = first; i < last; ++i) {
      const double value = elements.dtype == float64 ? static_cast<const double*>(elements.first)[i] : elements[i];
      sum += value * value;
    }
    return sum;
  }
  PADDLE_DP_PORTABLE void finish(int64_t tensor, double sum) const { sums[tensor] = sum; }
};

void sum_squares(const SumSquares& op, const Stream& stream) {
  for (int64_t first = 0; first < std::ssize(op.inputs); first += SquaresOfTensors::capacity) {
    SquaresOfTensors squares{};
    squares.sums = op.output.data<double>() + first;
    FoldSize size{std::min<int64_t>(SquaresOfTensors::capacity, std::ssize(op.inputs) - first), 0, Adjacent::terms,
                  true};
    for (int64_t i = 0; i < size.outputs; ++i) {
      const Tensor& input = op.inputs[first + i];
      squares.inputs[i] = {input, input.numel()};
      size.length = std::max(size.length, squares.length(i));
    }
    fold_all(size, squares, stream);
  }
}

const KernelRegistration reduce_kernels[] = {{DeviceKind::gpu, reduce}, {DeviceKind::gpu, sum_squares}};

}  // namespace
}  // namespace paddle_dp::cuda
