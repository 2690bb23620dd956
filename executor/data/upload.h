#pragma once

#include <paddle_dp/data.h>

namespace paddle_dp {

/// Batches on their way to a device. To a GPU they travel on a stream of their own, so that they cross the bus while
/// the card computes. They land in buffers of that stream, from which `finish` copies them within the card.
class Upload {
 public:
  /// Starts the transfer. Host tensors on their way to a GPU do not touch its compute stream here, so a loader's thread
  /// may call this whatever the trainer's is doing. Without a `device`, the batches stay where they are.
  Upload(std::vector<Batch> parts, std::optional<Device> device);

  /// Happens when the transfer is done.
  const Event& landed() const { return landed_; }
  /// The batches, ready for the compute stream. It does not wait for the card.
  std::vector<Batch> finish() &&;

 private:
  std::vector<Batch> parts_;
  std::vector<std::pair<size_t, std::string>> in_flight_;  // Parts and their fields.
  Device device_;
  Event landed_;
};

/// As the public `in_background`, but its thread also starts each step's upload.
BatchSource in_background(BatchSource source, int depth, std::optional<Device> device);

}  // namespace paddle_dp
