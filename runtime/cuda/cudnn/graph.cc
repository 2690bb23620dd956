#include "runtime/cuda/cudnn/graph.h"

#include <array>

#include <fmt/core.h>

namespace paddle_dp::cuda::cudnn {
namespace {

void require_accepted(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Refusal(describe(status));
}

enum class Place : uint8_t { card, host, nowhere };

Node tensor_node(int64_t id, Place place, cudnnDataType_t type, const Shape& shape, const Shape& strides,
                 const Node& offsets) {
  constexpr int64_t alignment = 16;
  return {Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
              .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::span(shape.begin(), shape.end()))
              .set(CUDNN_ATTR_TENSOR_STRIDES, std::span(strides.begin(), strides.end()))
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, place == Place::nowhere)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, place == Place::host)
              .refer(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, offsets.descriptor)
              .finalize(),
          shape, strides, type};
}

Descriptor pointwise_function(cudnnPointwiseMode_t mode, cudnnDataType_t computed_in) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, computed_in);
}

}  // namespace

std::string describe(cudnnStatus_t status) {
  std::array<char, 512> details{};
  cudnnGetLastErrorString(details.data(), details.size());
  return fmt::format("{} {}", cudnnGetErrorString(status), details.data());
}

cudnnDataType_t type_of(DType dtype) {
  if (dtype == float32) return CUDNN_DATA_FLOAT;
  return dtype == float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

Shape dense_strides(const Shape& shape) { return {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1}; }
Shape transposed(const Shape& four_axes) { return {four_axes[0], four_axes[1], four_axes[3], four_axes[2]}; }

struct Descriptor::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (handle != nullptr) cudnnBackendDestroyDescriptor(handle);
  }

  cudnnBackendDescriptor_t handle = nullptr;
  std::vector<Descriptor> referred_to;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  require_accepted(cudnnBackendCreateDescriptor(type, &state_->handle));
}

cudnnBackendDescriptor_t Descriptor::get() const { return state_->handle; }

Descriptor& Descriptor::set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                                const void* values) {
  require_accepted(cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), values));
  return *this;
}

Descriptor& Descriptor::refer(cudnnBackendAttributeName_t name, std::span<const Descriptor> others) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& other : others) {
    handles.push_back(other.get());
    state_->referred_to.push_back(other);
  }
  return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), handles.data());
}

Descriptor& Descriptor::refer(cudnnBackendAttributeName_t name, const Descriptor& other) {
  return other ? refer(name, std::span(&other, 1)) : *this;
}

Descriptor Descriptor::finalize() {
  require_accepted(cudnnBackendFinalize(get()));
  return *this;
}

int64_t Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t room,
                         void* values) const {
  int64_t count = 0;
  require_accepted(cudnnBackendGetAttribute(get(), name, type, static_cast<int64_t>(room), &count, values));
  return count;
}

std::vector<Descriptor> Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                         int64_t room) const {
  if (room == 0) return {};
  std::vector<Descriptor> results;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < room; ++i) {
    handles.push_back(results.emplace_back(type).get());
    results.back().state_->referred_to.push_back(*this);
  }
  results.resize(std::min(room, read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), handles.data())));
  return results;
}

Node Graph::memory(int slot, cudnnDataType_t type, const Shape& shape, const Shape& strides, const Node& offsets) {
  slots_.push_back(slot);
  return tensor_node(id_of_slot(slot), Place::card, type, shape, strides, offsets);
}

Node Graph::constant(float value) {
  constants_.push_back({++last_id_, value});
  return tensor_node(last_id_, Place::host, CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}, {});
}

Node Graph::between(cudnnDataType_t type, const Shape& shape, const Shape& strides, const Node& offsets) {
  return tensor_node(++last_id_, Place::nowhere, type, shape, strides.rank() > 0 ? strides : dense_strides(shape),
                     offsets);
}

Node Graph::multiply(const Node& a, const Node& b, const ProductSizes& sizes, const Node& result) {
  add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                 Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                     .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                     .finalize())
          .refer(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, sizes.m)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, sizes.n)
          .refer(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, sizes.k)
          .finalize());
  return result;
}

Node Graph::reduce(cudnnReduceTensorOp_t reduction, const Node& x, const Node& result) {
  const Descriptor function = Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                  .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                  .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, reduction)
                                  .finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .refer(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function)
          .refer(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
          .refer(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
          .finalize());
  return result;
}

void Graph::add_pointwise(const Descriptor& function, const std::vector<Node>& inputs, const Node& result) {
  constexpr std::array ports{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (size_t i = 0; i < inputs.size(); ++i) operation.refer(ports.at(i), inputs[i].descriptor);
  add(operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
          .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.F)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.F)
          .finalize());
}

Node Graph::map(cudnnPointwiseMode_t mode, const std::vector<Node>& inputs, const Node& result) {
  add_pointwise(pointwise_function(mode, result.type == CUDNN_DATA_BOOLEAN ? result.type : CUDNN_DATA_FLOAT).finalize(),
                inputs, result);
  return result;
}

Node Graph::map(cudnnPointwiseMode_t mode, const std::vector<Node>& inputs) {
  const bool is_logical = mode >= CUDNN_POINTWISE_CMP_EQ && mode <= CUDNN_POINTWISE_LOGICAL_NOT;
  return map(mode, inputs, between(is_logical ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT, inputs[0].shape));
}

Node Graph::index(const Node& like, int64_t axis, cudnnDataType_t type, cudnnDataType_t computed_in) {
  Node result = between(type, like.shape);
  add_pointwise(pointwise_function(CUDNN_POINTWISE_GEN_INDEX, computed_in)
                    .set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis)
                    .finalize(),
                {like}, result);
  return result;
}

Node Graph::transpose(const Node& x, cudnnDataType_t type, const Node& offsets) {
  Node result = between(type, transposed(x.shape), transposed(x.strides), offsets);
  add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
          .refer(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
          .refer(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor)
          .finalize());
  return result;
}

}  // namespace paddle_dp::cuda::cudnn
