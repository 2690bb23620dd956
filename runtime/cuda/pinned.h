#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <mutex>

#include <paddle_dp/device.h>

namespace paddle_dp::cuda {

/// Copies between the host and the card through page-locked buffers, so that an upload does not wait for the card, and
/// a download waits in a way that can be ended. Thread-safe.
class PinnedCopier {
 public:
  void upload(std::byte* destination, const std::byte* source, size_t bytes, const Stream& stream);
  void download(std::byte* destination, const std::byte* source, size_t bytes, const Stream& stream);

 private:
  struct Buffer {
    void* memory = nullptr;
    size_t capacity = 0;
    Event idle;
  };

  Buffer take(size_t bytes);
  void give_back(const Buffer& buffer);

  std::mutex mutex_;
  std::map<size_t, std::deque<Buffer>> buffers_;  // By capacity, the longest unused first.
};

}  // namespace paddle_dp::cuda
