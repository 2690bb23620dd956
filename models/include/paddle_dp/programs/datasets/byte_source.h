#pragma once

#include <functional>
#include <span>

namespace paddle_dp::models {

/// The next bytes of a stream: fills a buffer, or less of it at the end, and returns the bytes read. Copies share one
/// position. Failures are thrown as `FileError`.
using ByteSource = std::function<size_t(std::span<char>)>;

/// Calls `read_some` until `buffer` is full or it returns 0, and returns the bytes read.
template <class ReadSome>
size_t fill_buffer(std::span<char> buffer, const ReadSome& read_some) {
  size_t done = 0;
  while (done < buffer.size()) {
    const size_t count = read_some(buffer.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

}  // namespace paddle_dp::models
