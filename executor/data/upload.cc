#include "executor/data/upload.h"

#include "runtime/core/allocator.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

// A process uses one card. The allocator keeps blocks by stream, so all loaders share this one.
const Stream& upload_stream(Device card) {
  static const auto& stream = *new Stream(card);
  return stream;
}

Tensor start_copy(const Tensor& on_host, const Stream& stream) {
  Tensor on_card = scratch(on_host.shape(), on_host.dtype(), stream);
  driver_of(DeviceKind::gpu)
      .copy(on_card.address(), on_host.contiguous().address(), on_host.bytes(), CopyDirection::to_device, stream);
  return on_card;
}

}  // namespace

Upload::Upload(std::vector<Batch> parts, std::optional<Device> device)
    : parts_(std::move(parts)), device_(device.value_or(cpu)) {
  if (!device) return;
  for (size_t part = 0; part < parts_.size(); ++part) {
    for (auto& [name, tensor] : parts_[part].fields) {
      if (device_.kind == DeviceKind::gpu && tensor && tensor.device().is_cpu()) {
        driver_of(device_.kind).open(device_.index);  // Throws if the process has another card.
        tensor = start_copy(tensor, upload_stream(device_));
        in_flight_.emplace_back(part, name);
      } else {
        tensor = tensor.to(device_);
      }
    }
  }
  if (!in_flight_.empty()) landed_ = upload_stream(device_).record();
}

std::vector<Batch> Upload::finish() && {
  if (in_flight_.empty()) return std::move(parts_);
  const Stream& compute = Stream::compute(device_);
  compute.wait(landed_);
  std::vector<Batch> ready = parts_;
  for (const auto& [part, name] : in_flight_) ready[part].fields[name] = parts_[part][name].clone();
  // The buffers go back to the upload stream, which must not overwrite them before these copies have run.
  upload_stream(device_).wait(compute.record());
  parts_.clear();
  return ready;
}

}  // namespace paddle_dp
