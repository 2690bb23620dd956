#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace paddle_dp {

/// An array of equal records that grows without moving any. Memory is taken from the system as it is first written.
class Slabs {
 public:
  explicit Slabs(int64_t record_bytes);

  int64_t record_bytes() const { return record_bytes_; }
  int64_t size() const { return size_; }
  /// New records are zero, unless the array has been longer before. Throws `DeviceError` if the system refuses.
  void resize(int64_t size);

  std::byte* operator[](int64_t index) const {
    return slabs_[index >> shift_].get() + (index & ((int64_t{1} << shift_) - 1)) * record_bytes_;
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* slab) const;
  };

  int64_t record_bytes_;
  int shift_;  // A slab has 2^shift_ records.
  int64_t size_ = 0;
  std::vector<std::unique_ptr<std::byte, Unmap>> slabs_;
};

}  // namespace paddle_dp
