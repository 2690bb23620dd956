#include "runtime/cuda/pinned.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {
namespace {

constexpr size_t smallest_buffer = size_t{64} << 10U;
constexpr size_t largest_buffer = size_t{16} << 20U;
constexpr size_t most_bytes_of_one_size = size_t{256} << 20U;

}  // namespace

PinnedCopier::Buffer PinnedCopier::take(size_t bytes) {
  Buffer buffer{.capacity = std::bit_ceil(std::clamp(bytes, smallest_buffer, largest_buffer))};
  std::unique_lock lock(mutex_);
  std::deque<Buffer>& queue = buffers_[buffer.capacity];
  const bool at_limit = queue.size() * buffer.capacity >= most_bytes_of_one_size;
  if (at_limit && !queue.front().idle.has_happened()) queue.front().idle.synchronize();
  if (!queue.empty() && queue.front().idle.has_happened()) {
    buffer = std::move(queue.front());
    queue.pop_front();
    return buffer;
  }
  lock.unlock();
  PADDLE_DP_CUDA(cudaHostAlloc, &buffer.memory, buffer.capacity, cudaHostAllocDefault);
  return buffer;
}

void PinnedCopier::give_back(const Buffer& buffer) {
  const std::scoped_lock lock(mutex_);
  buffers_[buffer.capacity].push_back(buffer);
}

void PinnedCopier::upload(std::byte* destination, const std::byte* source, size_t bytes, const Stream& stream) {
  cudaStream_t native = use_stream(stream);
  for (size_t done = 0; done < bytes; done += largest_buffer) {
    const size_t piece = std::min(largest_buffer, bytes - done);
    Buffer buffer = take(piece);
    std::memcpy(buffer.memory, source + done, piece);
    PADDLE_DP_CUDA(cudaMemcpyAsync, destination + done, buffer.memory, piece, cudaMemcpyHostToDevice, native);
    buffer.idle = stream.record();
    give_back(buffer);
  }
}

void PinnedCopier::download(std::byte* destination, const std::byte* source, size_t bytes, const Stream& stream) {
  cudaStream_t native = use_stream(stream);
  for (size_t done = 0; done < bytes; done += largest_buffer) {
    const size_t piece = std::min(largest_buffer, bytes - done);
    Buffer buffer = take(piece);
    const std::unique_ptr<Buffer, std::function<void(Buffer*)>> lease(&buffer,
                                                                      [this](Buffer* own) { give_back(*own); });
    PADDLE_DP_CUDA(cudaMemcpyAsync, buffer.memory, source + done, piece, cudaMemcpyDeviceToHost, native);
    buffer.idle = stream.record();
    buffer.idle.synchronize();
    std::memcpy(destination + done, buffer.memory, piece);
  }
}

}  // namespace paddle_dp::cuda
