#pragma once

#include <vector>

#include "collectives/core/backend.h"
#include "collectives/shm/channel.h"
#include "collectives/shm/peer_memory.h"
#include "collectives/shm/tuning.h"

namespace paddle_dp {

/// The collectives among the ranks of one host, numbered by local rank. For the two-level scheme it also serves a
/// single rank, and takes slices that lie anywhere.
///
/// When all ranks pass buffers from the same `Communicator::allocate` call, they use each other's directly
/// (mapped.cc). Other large buffers are broadcast and gathered through the kernel, if it allows (direct.cc). The rest
/// are copied through the channel (staged.cc).
class ShmBackend final : public Backend {
 public:
  ShmBackend(std::shared_ptr<Segment> segment, Monitor& monitor, Crowding crowding);

  void begin(const Fingerprint& call) override { channel_.begin(call); }
  void barrier() override { channel_.step(); }
  void broadcast(std::byte* data, int64_t bytes, int root) override;
  void all_reduce(std::byte* data, int64_t bytes, Reduction reduction) override;
  void reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) override;
  void all_gather(const std::byte* part, std::byte* whole, Slices slices) override;
  void all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) override;

 private:
  struct Place {
    const std::byte* address = nullptr;  ///< In its owner's process.
    uint64_t segment = 0;                ///< 0 for memory that only its owner maps.
    int64_t offset = 0;
  };

  using Copy = void (*)(std::byte* destination, const std::byte* source, int64_t bytes);
  Copy copy_for(int64_t received) const;

  /// Takes a step that fills `places_`. If every rank's buffer is mapped here, fills `buffers_` with them and returns
  /// true.
  bool find_buffers(const std::byte* own);
  void release_buffers();
  void reduce_mapped(Slice slice, std::byte* output, Reduction reduction);
  void all_reduce_mapped(int64_t bytes, Reduction reduction);
  void broadcast_mapped(int64_t bytes, int root);
  void all_gather_mapped(std::byte* whole, Slices slices);

  /// Reduces a slice of `buffers_`, and overwrites it in all of them with the result.
  void reduce_into_all(Slice slice, Reduction reduction);

  /// After `find_buffers`. It returns false on all ranks if the call has to be staged instead.
  bool all_gather_direct(std::byte* whole, Slices slices);

  /// Takes a step that sends each peer up to `bytes` of its slice, from `start` on.
  void send_to_each(const std::byte* buffer, Slices slices, int64_t start, int64_t bytes);
  void all_reduce_at_once(std::byte* data, int64_t bytes, Reduction reduction);
  void all_reduce_staged(std::byte* data, int64_t bytes, Reduction reduction);
  void reduce_scatter_staged(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction);
  void all_gather_staged(std::byte* whole, Slices slices);

  Channel channel_;
  const int rank_;
  const int size_;
  const ShmTuning tuning_;
  const uint64_t mark_ = random_id();
  bool reads_are_refused_ = false;
  // By rank. They are kept so that a call allocates nothing.
  std::vector<std::byte*> buffers_;
  std::vector<const std::byte*> sources_;
  std::vector<Slice> slices_;
  std::vector<Place> places_;
  std::vector<PeerMemory> peers_;  // Empty until they are needed.
};

}  // namespace paddle_dp
