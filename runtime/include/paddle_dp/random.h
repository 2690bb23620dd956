#pragma once

#include <cstdint>
#include <vector>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// A counter-based (Philox) source of random numbers, which are the same on every rank and platform.
/// It is a small value: a copy repeats the original's numbers.
class Generator {
 public:
  explicit Generator(uint64_t seed) : key_(seed) {}

  /// An independent generator that depends only on this one's seed and `label`, such as an epoch or a sample's id.
  Generator fork(uint64_t label) const;

  /// A copy whose tensors take no memory until they are first used, and then have the original's numbers. A model that
  /// is built with it can be sharded without any rank ever holding all of it. Its forks are not deferred.
  Generator deferred() const;
  /// The same, but the tensors are zeros, which spares the time for drawing initial weights that are about to be
  /// replaced. Its other numbers, and its forks, are those of the original.
  Generator without_tensors() const;

  uint64_t bits();
  /// In [0, 1).
  double uniform();
  /// In [0, limit).
  int64_t below(int64_t limit);
  double normal();

  /// float32 tensors on the CPU.
  Tensor uniform(const Shape& shape, double low, double high);
  Tensor normal(const Shape& shape, double mean = 0, double deviation = 1);

  /// The numbers 0 to `count` - 1 in random order.
  std::vector<int64_t> permutation(int64_t count);

 private:
  enum class Tensors : uint8_t { drawn, deferred, zeros };
  // Its elements are `offset + factor * uniform()`, or the same of `normal()`.
  Tensor draw_tensor(const Shape& shape, bool is_normal, double offset, double factor);
  void skip(uint64_t draws);

  Tensors tensors_ = Tensors::drawn;
  uint64_t key_;
  uint64_t drawn_ = 0;
  uint64_t spare_ = 0;  // The second half of the last block.
};

}  // namespace paddle_dp
