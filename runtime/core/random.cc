#include <bit>
#include <numbers>

#include <paddle_dp/random.h>
#include <xxhash.h>

#include "runtime/base/check.h"
#include "runtime/capture/capture.h"
#include "runtime/core/deferred.h"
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

Generator Generator::deferred() const {
  Generator copy = *this;
  copy.tensors_ = Tensors::deferred;
  return copy;
}

Generator Generator::without_tensors() const {
  Generator copy = *this;
  copy.tensors_ = Tensors::zeros;
  return copy;
}

void Generator::skip(uint64_t draws) {
  drawn_ += draws;
  if (drawn_ % 2 == 1) {  // The next draw is the spare half of a block.
    --drawn_;
    bits();
  }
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

Tensor Generator::draw_tensor(const Shape& shape, bool is_normal, double offset, double factor) {
  capture::refuse("it draws random numbers on the host");
  const int draws_for_an_element = is_normal ? 2 : 1;
  const auto make = [=, start = *this](Range elements) {
    if (start.tensors_ == Tensors::zeros) return Tensor::zeros({elements.length});
    Generator rng = start;
    rng.skip(elements.first * draws_for_an_element);
    Tensor values = Tensor::empty({elements.length});
    for (float& value : values.values<float>())
      value = static_cast<float>(offset + factor * (is_normal ? rng.normal() : rng.uniform()));
    return values;
  };
  const std::array<uint64_t, 6> arguments{key_,
                                          drawn_,
                                          static_cast<uint64_t>(tensors_),
                                          is_normal ? 1U : 0U,
                                          std::bit_cast<uint64_t>(offset),
                                          std::bit_cast<uint64_t>(factor)};
  const int64_t count = Tensor::wrap(nullptr, shape, float32).numel();  // It checks the shape.
  skip(count * draws_for_an_element);
  if (tensors_ == Tensors::drawn || !std::isfinite(offset + factor)) return make({0, count}).reshape(shape);
  return deferred_tensor(shape, float32, {make, XXH3_64bits(arguments.data(), sizeof arguments)});
}

Tensor Generator::uniform(const Shape& shape, double low, double high) {
  return draw_tensor(shape, /*is_normal=*/false, low, high - low);
}

Tensor Generator::normal(const Shape& shape, double mean, double deviation) {
  return draw_tensor(shape, /*is_normal=*/true, mean, deviation);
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
