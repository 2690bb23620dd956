#pragma once

#include <array>
#include <string_view>
#include <typeinfo>
#include <utility>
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
/// Kernels belong to the struct's type. The name appears in messages, and need not be unique.
/// A primitive without a kernel for its card runs on the host, and one warning says so.

namespace paddle_dp {

template <class Primitive>
using Kernel = void (*)(const Primitive&, const Stream&);

namespace detail {

using AnyKernel = void (*)();
using KernelRow = std::array<AnyKernel, device_kind_count>;

/// All shared objects see one row for a type, and two types never share one. The reference stays valid.
KernelRow& kernel_row(std::string_view primitive, const std::type_info& type);
template <class Primitive>
KernelRow& kernel_row() {
  return kernel_row(Primitive::name, typeid(Primitive));
}
/// Throws unless the CPU can stand in for `device`, and warns the first time that it does.
void allow_host_to_stand_in(std::string_view primitive, const KernelRow& row, Device device);
[[noreturn]] void fail_on_two_devices(std::string_view primitive, const Tensor& tensor, Device expected);

/// Replaces a primitive's tensors by copies on another device, which have the same strides and overlap as they do.
class Relocation {
 public:
  /// `stream` is that of the card, whichever way the tensors go.
  template <class Primitive>
  Relocation(Primitive& primitive, Device target, Stream stream) : stream_(std::move(stream)) {
    std::vector<Operand> operands;
    const auto reads = [&](Tensor& tensor) { operands.push_back({&tensor, false}); };
    Primitive::tensors(primitive, reads, [&](Tensor& tensor) { operands.push_back({&tensor, true}); });
    relocate(std::move(operands), target);
  }

  /// Copies what the primitive writes back into the tensors that it had.
  void write_back() const;

 private:
  struct Operand {
    Tensor* tensor;
    bool written;
  };
  void relocate(std::vector<Operand> operands, Device target);

  Stream stream_;
  std::vector<std::pair<Tensor, Tensor>> originals_and_copies_;
};

}  // namespace detail

/// Makes `kernel` the one for its primitive on a kind of device. Register before any thread launches that primitive.
struct KernelRegistration {
  template <class Primitive>
  KernelRegistration(DeviceKind kind, Kernel<Primitive> kernel) {
    detail::kernel_row<Primitive>()[static_cast<int>(kind)] = reinterpret_cast<detail::AnyKernel>(kernel);
  }
};

/// The primitives that have a kernel on `kind`, sorted by name.
std::vector<std::string_view> kernel_names(DeviceKind kind);

template <class Primitive>
void launch(const Primitive& primitive, const Stream& stream);

/// Waits for `stream`, and runs the CPU's kernel on copies of the tensors. A card's kernel may call it for the cases
/// that it does not handle.
template <class Primitive>
void run_on_host(const Primitive& primitive, const Stream& stream) {
  Primitive on_host = primitive;
  const detail::Relocation relocation(on_host, cpu, stream);
  launch(on_host, Stream::compute(cpu));
  relocation.write_back();
}

/// Queues `primitive` on `stream`. All its tensors must be on that stream's device.
template <class Primitive>
void launch(const Primitive& primitive, const Stream& stream) {
  static const detail::KernelRow& row = detail::kernel_row<Primitive>();
  const Device device = stream.device();
  const auto reads = [&](const Tensor& tensor) {
    if (tensor && tensor.device() != device) detail::fail_on_two_devices(Primitive::name, tensor, device);
  };
  Primitive::tensors(primitive, reads, [&](const Tensor& tensor) {
    reads(tensor);
    tensor.mark_changed();
  });
  const detail::AnyKernel kernel = row[static_cast<int>(device.kind)];
  if (kernel != nullptr) return reinterpret_cast<Kernel<Primitive>>(kernel)(primitive, stream);
  detail::allow_host_to_stand_in(Primitive::name, row, device);
  run_on_host(primitive, stream);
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
