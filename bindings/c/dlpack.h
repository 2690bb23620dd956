#pragma once

#include <optional>

#include <paddle_dp/c_api.h>
#include <paddle_dp/collectives.h>

// Between DLPack's tensors and ours, without copying.
namespace paddle_dp::c_api {

Device device_of(DLDevice device);
/// One of our own types.
DType dtype_of(DLDataType dtype);

/// A view, for a collective that moves the elements or combines them with `op`. A type that we lack becomes one that
/// gives the same bits: an unsigned integer a signed one, and a complex number a last axis of two. It is refused if
/// there is none.
Tensor view_of(const DLTensor& tensor, std::optional<ReduceOp> op = {});

/// A contiguous `tensor` of our own type, or one that `view_of` has made of the type `dtype`.
DLManagedTensor* exported(const Tensor& tensor, DLDataType dtype);

}  // namespace paddle_dp::c_api
