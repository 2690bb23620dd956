#include "bindings/c/dlpack.h"

#include <array>

#include "runtime/base/check.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp::c_api {
namespace {

struct KnownType {
  int code, bits;
  DType dtype;
};

constexpr std::array<KnownType, 10> known_types{{{kDLFloat, 32, float32},
                                                 {kDLFloat, 64, float64},
                                                 {kDLFloat, 16, float16},
                                                 {kDLBfloat, 16, bfloat16},
                                                 {kDLInt, 64, int64},
                                                 {kDLInt, 32, int32},
                                                 {kDLInt, 16, int16},
                                                 {kDLInt, 8, int8},
                                                 {kDLUInt, 8, uint8},
                                                 {PADDLE_DP_DL_BOOL, 8, bool8}}};

std::optional<DType> own_type(int code, int bits) {
  for (const KnownType& type : known_types) {
    if (type.code == code && type.bits == bits) return type.dtype;
  }
  return std::nullopt;
}

[[noreturn]] void refuse(DLDataType dtype) {
  fail("the DLPack type of code {}, {} bits and {} lanes is not supported", dtype.code, dtype.bits, dtype.lanes);
}

DType stand_in_for(DLDataType dtype, std::optional<ReduceOp> op) {
  using enum ReduceOp;
  std::optional<DType> own = own_type(dtype.code, dtype.bits);
  if (own) return *own;
  if (dtype.code == kDLComplex) {
    require(!op || op == sum || op == mean, "complex numbers take only a sum or a mean");
    own = own_type(kDLFloat, dtype.bits / 2);
  } else if (dtype.code == kDLUInt) {
    require(op != min && op != max, "uint{} has no minimum or maximum here; use a signed type", dtype.bits);
    own = own_type(kDLInt, dtype.bits);
  } else if (dtype.bits == 8) {
    require(!op, "8-bit floating types can be moved, but not reduced");
    own = uint8;
  }
  if (!own) refuse(dtype);
  return *own;
}

// Sizes and strides of at most `Shape::max_rank` axes. Axis 0 is kept, since collectives cut it, and the others are
// merged where they lie one after another in memory.
std::pair<Shape, Shape> layout_of(const DLTensor& tensor, int64_t parts_of_an_element) {
  Shape sizes;
  Shape strides;
  const auto add_outer_axis = [&](int64_t size, int64_t stride, bool may_merge) {
    require(size >= 0, "a tensor has an axis of size {}", size);
    if (may_merge && sizes.rank() > 0 && (size == 1 || stride == sizes[0] * strides[0])) return void(sizes[0] *= size);
    require(sizes.rank() < Shape::max_rank, "a tensor of more than {} axes must be contiguous", Shape::max_rank);
    sizes.insert(0, size);
    strides.insert(0, stride);
  };
  if (parts_of_an_element > 1) add_outer_axis(parts_of_an_element, 1, false);
  const bool has_too_many = tensor.ndim + sizes.rank() > Shape::max_rank;
  int64_t row_major = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; row_major *= tensor.shape[axis--]) {
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : row_major;
    require(stride >= 0 || tensor.device.device_type != kDLCUDA, "a tensor on a card has a negative stride");
    add_outer_axis(tensor.shape[axis], stride * parts_of_an_element, has_too_many && axis > 0);
  }
  return {sizes, strides};
}

struct Exported {
  Tensor tensor;
  Shape shape;
  DLManagedTensor managed{};
};

}  // namespace

Device device_of(DLDevice device) {
  if (device.device_type == kDLCUDA) return {DeviceKind::gpu, device.device_id};
  require(device.device_type == kDLCPU || device.device_type == kDLCUDAHost,
          "the DLPack device type {} is not supported: tensors must be on the CPU or on a CUDA card",
          static_cast<int>(device.device_type));
  return cpu;
}

DType dtype_of(DLDataType dtype) {
  const std::optional<DType> own = own_type(dtype.code, dtype.bits);
  if (!own || dtype.lanes != 1) refuse(dtype);
  return *own;
}

Tensor view_of(const DLTensor& tensor, std::optional<ReduceOp> op) {
  require(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr), "a tensor of {} axes has no shape",
          tensor.ndim);
  if (tensor.dtype.lanes != 1) refuse(tensor.dtype);
  const DType dtype = stand_in_for(tensor.dtype, op);
  const auto [sizes, strides] = layout_of(tensor, tensor.dtype.code == kDLComplex ? 2 : 1);
  const uintptr_t first = reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
  Tensor row_major = Tensor::wrap(reinterpret_cast<void*>(first), sizes, dtype, device_of(tensor.device));
  if (row_major.numel() == 0) return row_major;
  require(tensor.data != nullptr, "a tensor of {} elements has no memory", row_major.numel());
  require(first % size_of(dtype) == 0, "a tensor's elements are not aligned to their size; pass a copy");
  return TensorAccess::view(row_major, {0, sizes, strides, dtype});
}

DLManagedTensor* exported(const Tensor& tensor, DLDataType dtype) {
  auto* holder = new Exported{tensor, tensor.shape()};
  const Device device = tensor.device();
  holder->managed = {.dl_tensor = {.data = tensor.address(),
                                   .device = {device.is_cpu() ? kDLCPU : kDLCUDA, device.index},
                                   .ndim = tensor.rank() - (dtype.code == kDLComplex ? 1 : 0),
                                   .dtype = dtype,
                                   .shape = &holder->shape[0]},
                     .manager_ctx = holder,
                     .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &holder->managed;
}

}  // namespace paddle_dp::c_api
