#include <numbers>

#include <paddle_dp/random.h>

#include "runtime/base/check.h"
#include "runtime/capture/capture.h"
#include "runtime/kernels/philox.h"

namespace paddle_dp {
namespace {

constexpr uint64_t stream_of_draws = 0;
constexpr uint64_t stream_of_forks = 1;

uint64_t join_words(uint32_t low, uint32_t high) { return uint64_t{high} << 32U | low; }

}  // namespace

Generator Generator::fork(uint64_t label) const {
  const RandomBlock block = philox(key_, stream_of_forks, label);
  return Generator(join_words(block.words[0], block.words[1]));
}

Generator Generator::without_tensors() const {
  Generator copy = *this;
  copy.skips_tensors_ = true;
  return copy;
}

Tensor Generator::skip_tensor(const Shape& shape, int draws_for_an_element) {
  Tensor zeros = Tensor::zeros(shape);
  drawn_ += zeros.numel() * draws_for_an_element;
  if (drawn_ % 2 == 1) {  // The next draw is the spare half of a block.
    --drawn_;
    bits();
  }
  return zeros;
}

uint64_t Generator::bits() {
  capture::refuse("it draws random numbers on the host");
  if (drawn_++ % 2 == 1) return spare_;
  const RandomBlock block = philox(key_, stream_of_draws, drawn_ / 2);
  spare_ = join_words(block.words[2], block.words[3]);
  return join_words(block.words[0], block.words[1]);
}

double Generator::uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

int64_t Generator::below(int64_t limit) {
  require(limit > 0, "Generator::below: the limit must be positive, not {}", limit);
  return static_cast<int64_t>(static_cast<__uint128_t>(bits()) * static_cast<uint64_t>(limit) >> 64U);
}

double Generator::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

Tensor Generator::uniform(const Shape& shape, double low, double high) {
  if (skips_tensors_) return skip_tensor(shape, 1);
  Tensor tensor = Tensor::empty(shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(low + (high - low) * uniform());
  return tensor;
}

Tensor Generator::normal(const Shape& shape, double mean, double deviation) {
  if (skips_tensors_) return skip_tensor(shape, 2);
  Tensor tensor = Tensor::empty(shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(mean + deviation * normal());
  return tensor;
}

std::vector<int64_t> Generator::permutation(int64_t count) {
  std::vector<int64_t> order(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = below(i + 1);
    order[i] = order[place];
    order[place] = i;
  }
  return order;
}

}  // namespace paddle_dp
