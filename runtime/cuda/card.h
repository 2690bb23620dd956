#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <cuda_runtime_api.h>
#include <paddle_dp/device.h>
#include <paddle_dp/dtype.h>

// The one card that this process uses, and its errors.
namespace paddle_dp::cuda {

/// Makes the card the calling thread's. Throws if the process has opened another.
void use_card(int index);
/// The card that has been opened.
Device own_card();
/// Opens the card, and gives such as 90 for sm_90.
int architecture_of(int index);
/// Whether products of `dtype` are to be rounded to TF32 on the open card.
bool rounds_to_tf32(DType dtype);

/// The CUDA stream of `stream`, ready for use by the calling thread.
inline cudaStream_t use_stream(const Stream& stream) {
  use_card(stream.device().index);
  return static_cast<cudaStream_t>(stream.native());
}

/// Throws a `DeviceError` that names the rank, the card and the call.
[[noreturn]] void fail_in(std::string_view call, std::string_view cause);
void check(cudaError_t result, std::string_view call);

/// Says, by `log_fallback`, that `primitive` runs on a plain kernel of ours because of `cause`.
void log_plain_kernel(std::string_view primitive, std::string_view cause);

/// Owns a handle of one of NVIDIA's libraries. `out()` is for the call that creates it.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) Destroy(handle_);
  }

  Handle* out() { return &handle_; }
  operator Handle() const { return handle_; }

 private:
  Handle handle_ = nullptr;
};

/// CUDA and its libraries pack their version numbers in different ways.
std::string cuda_version_text(int version);
std::string library_version_text(size_t version);
std::string cublas_version();
std::string cudnn_version();

}  // namespace paddle_dp::cuda

/// Calls a function of CUDA, cuBLASLt or cuDNN, and throws if it fails. Each library has an overload of `check`.
#define PADDLE_DP_CUDA(function, ...) check(function(__VA_ARGS__), #function)
