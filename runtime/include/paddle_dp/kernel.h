#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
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
///       auto numbers() const { return std::tuple(factor); }
///     };
///     const KernelRegistration cpu_scale{DeviceKind::cpu, +[](const Scale& op, const Stream&) { ... }};
///     launch(Scale{x, y, 2});
///
/// The caller checks shapes and allocates the outputs; a kernel only computes. A listed tensor may be undefined.
/// Kernels belong to the struct's type. The name appears in messages, and need not be unique.
/// A primitive without a kernel for its card runs on the host, and one warning says so.
/// A captured step is replayed from copies of its primitives, and its recordings are compared. For that, `numbers`
/// lists the arguments that are not tensors, as plain values without padding. A primitive that has such arguments but
/// no `numbers` makes its step run eagerly.

namespace paddle_dp {

template <class Primitive>
using Kernel = void (*)(const Primitive&, const Stream&);

template <class Primitive>
void launch(const Primitive& primitive, const Stream& stream);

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
[[noreturn]] void fail_on_storage_type(std::string_view primitive, const Tensor& tensor);

struct Operand {
  Tensor* tensor;
  bool written;
};

/// In the order of its `tensors`.
template <class Primitive>
std::vector<Operand> operands_of(Primitive& primitive) {
  std::vector<Operand> operands;
  const auto reads = [&](Tensor& tensor) { operands.push_back({&tensor, false}); };
  Primitive::tensors(primitive, reads, [&](Tensor& tensor) { operands.push_back({&tensor, true}); });
  return operands;
}

/// A primitive of any type, as a recording keeps it.
class AnyPrimitive {
 public:
  virtual ~AnyPrimitive() = default;
  virtual std::string_view name() const = 0;
  virtual const std::type_info& type() const = 0;
  virtual std::vector<Operand> operands() = 0;
  /// The bytes of its `numbers`. Empty if it has arguments besides its tensors, and does not list them.
  virtual std::optional<std::string> numbers() const = 0;
  virtual void run(const Stream& stream) const = 0;
};

template <class Plain>
std::string bytes_of(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return {reinterpret_cast<const char*>(&value), std::is_empty_v<Plain> ? 0 : sizeof value};
}

template <class Primitive>
class PrimitiveCopy final : public AnyPrimitive {
 public:
  explicit PrimitiveCopy(Primitive primitive) : primitive_(std::move(primitive)) {}
  std::string_view name() const override { return Primitive::name; }
  const std::type_info& type() const override { return typeid(Primitive); }
  std::vector<Operand> operands() override { return operands_of(primitive_); }
  std::optional<std::string> numbers() const override {
    if constexpr (requires { primitive_.numbers(); }) {
      return std::apply([](const auto&... number) { return (std::string() + ... + bytes_of(number)); },
                        primitive_.numbers());
    } else {
      size_t bytes = 0;
      const auto count = [&](const Tensor&) { bytes += sizeof(Tensor); };
      Primitive::tensors(primitive_, count, count);
      return bytes == sizeof(Primitive) ? std::optional(std::string()) : std::nullopt;
    }
  }
  void run(const Stream& stream) const override { paddle_dp::launch(primitive_, stream); }

 private:
  Primitive primitive_;
};

/// Whether this thread's launches are being recorded.
bool is_recording();
/// Fetches the lazy tensors of `primitive`, which it takes ownership of, and launches it, also into a recording.
void launch_indirectly(AnyPrimitive* primitive, const Stream& stream);

/// Replaces a primitive's tensors by copies on another device, which have the same strides and overlap as they do.
class Relocation {
 public:
  /// `stream` is that of the card, whichever way the tensors go.
  template <class Primitive>
  Relocation(Primitive& primitive, Device target, Stream stream) : stream_(std::move(stream)) {
    relocate(operands_of(primitive), target);
  }

  /// Copies what the primitive writes back into the tensors that it had.
  void write_back() const;

 private:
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
  bool has_lazy = false;
  const auto look_at = [&](const Tensor& tensor) { has_lazy |= tensor.is_lazy(); };
  Primitive::tensors(primitive, look_at, look_at);
  if (has_lazy || (detail::recording_threads.load(std::memory_order_relaxed) != 0 && detail::is_recording()))
    return detail::launch_indirectly(new detail::PrimitiveCopy<Primitive>(primitive), stream);
  static const detail::KernelRow& row = detail::kernel_row<Primitive>();
  const Device device = stream.device();
  const auto reads = [&](const Tensor& tensor) {
    if (tensor && tensor.device() != device) detail::fail_on_two_devices(Primitive::name, tensor, device);
    if constexpr (!requires { requires Primitive::only_stores; }) {
      if (is_storage_only(tensor.dtype())) detail::fail_on_storage_type(Primitive::name, tensor);
    }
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
