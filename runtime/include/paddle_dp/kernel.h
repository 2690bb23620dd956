#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <paddle_dp/tensor.h>

/// @file
/// A primitive is a plain struct of its arguments, with a name and a list of its tensors:
///
///     struct Scale {
///       static constexpr std::string_view name = "scale";
///       Tensor input, output;
///       double factor = 1;
///       static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
///     };
///     const KernelRegistration cpu_scale{DeviceKind::cpu, +[](const Scale& op, const Stream&) { ... }};
///     launch(Scale{x, y, 2});
///
/// The caller checks shapes and allocates the outputs; a kernel only computes. A listed tensor may be undefined.

namespace paddle_dp {

template <class Primitive>
using Kernel = void (*)(const Primitive&, const Stream&);

namespace detail {

using AnyKernel = void (*)();
using KernelRow = std::array<AnyKernel, device_kind_count>;

/// Found by name, so that all shared objects see one row. The reference stays valid.
KernelRow& kernel_row(std::string_view primitive);
[[noreturn]] void fail_without_kernel(std::string_view primitive, Device device);
[[noreturn]] void fail_on_two_devices(std::string_view primitive, const Tensor& tensor, Device expected);

}  // namespace detail

/// Makes `kernel` the one for its primitive on a kind of device. Register before any thread launches that primitive.
struct KernelRegistration {
  template <class Primitive>
  KernelRegistration(DeviceKind kind, Kernel<Primitive> kernel) {
    detail::kernel_row(Primitive::name)[static_cast<int>(kind)] = reinterpret_cast<detail::AnyKernel>(kernel);
  }
};

/// The primitives that have a kernel on `kind`, sorted by name.
std::vector<std::string_view> kernel_names(DeviceKind kind);

/// Queues `primitive` on `stream`. All its tensors must be on that stream's device.
template <class Primitive>
void launch(const Primitive& primitive, const Stream& stream) {
  static const detail::KernelRow& row = detail::kernel_row(Primitive::name);
  const Device device = stream.device();
  const auto reads = [&](const Tensor& tensor) {
    if (tensor && tensor.device() != device) detail::fail_on_two_devices(Primitive::name, tensor, device);
  };
  Primitive::tensors(primitive, reads, [&](const Tensor& tensor) {
    reads(tensor);
    tensor.mark_changed();
  });
  const detail::AnyKernel kernel = row[static_cast<int>(device.kind)];
  if (kernel == nullptr) detail::fail_without_kernel(Primitive::name, device);
  reinterpret_cast<Kernel<Primitive>>(kernel)(primitive, stream);
}

/// Queues `primitive` on the compute stream of the device that it writes to.
template <class Primitive>
void launch(const Primitive& primitive) {
  Device device;
  const auto reads = [](const Tensor&) {};
  Primitive::tensors(primitive, reads, [&](const Tensor& tensor) {
    if (tensor) device = tensor.device();
  });
  launch(primitive, Stream::compute(device));
}

}  // namespace paddle_dp
