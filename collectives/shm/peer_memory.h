#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace paddle_dp {

/// What a rank needs to read the private memory of another on its host, with Linux's `process_vm_readv`. It may be
/// copied between processes as bytes.
///
/// The process number may mean another process to the reader: it may be of another namespace, or have been reused. So
/// each read also fetches a random number that only the owner holds.
class PeerMemory {
 public:
  PeerMemory() = default;
  /// This process's. `mark` is a random number that stays where it is for as long as peers may read.
  explicit PeerMemory(const uint64_t& mark);

  /// Copies from the owner's address `source`. Returns false, and may have written anything to `destination`, if the
  /// kernel refuses or the owner is gone.
  [[nodiscard]] bool read(std::byte* destination, const std::byte* source, int64_t bytes) const;

 private:
  const uint64_t* mark_address_ = nullptr;
  uint64_t mark_ = 0;
  pid_t process_ = 0;
};

}  // namespace paddle_dp
