// Writes samples.safetensors, which the other programs of this folder train on. Its samples are in random order.
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>
#include <paddle_dp/safetensors.h>

namespace dp = paddle_dp;

namespace {

constexpr int64_t samples = 500;

// The classes of 16 x 16 pixels: 0 for the background, and 1 for a disc or 2 for a square, somewhere near the middle.
dp::Tensor draw_shapes(dp::Generator& rng) {
  const auto draw = [&](double low, double high) { return rng.uniform({samples, 1, 1}, low, high); };
  const dp::Variable across = dp::abs(dp::arange(16) - draw(5, 10));
  const dp::Variable down = dp::abs(dp::arange(16).reshape({16, 1}) - draw(5, 10));
  const dp::Tensor radius = draw(3, 5);
  const dp::Tensor in_disc = dp::less(across * across + down * down, radius * radius);
  const dp::Tensor in_square = dp::less(dp::maximum(across, down), radius);
  return dp::where(dp::less(draw(0, 1), 0.5), in_disc * 1, in_square * 2).value();
}

}  // namespace

int main() {
  dp::Generator rng{/*seed=*/1};
  const dp::Tensor x = rng.normal({samples, 2});
  const dp::Tensor words = rng.uniform({samples, 3}, 0, 50).to(dp::int64);
  const dp::Tensor is_tagged = dp::less(rng.uniform({samples, 3}, 0, 1), dp::scalar_like(x, 0.3));
  const dp::Tensor on_circle = (x / dp::sqrt(dp::sum(x * x, {1}, true))).value();
  const dp::Tensor shapes = draw_shapes(rng);
  dp::save_safetensors(
      "samples.safetensors",
      {{{"x", x},
        {"shaken_x", (x + 0.1 * rng.normal({samples, 2})).value()},
        {"on_circle", on_circle},
        {"in_disc", (on_circle * dp::sqrt(rng.uniform({samples, 1}, 0, 1))).value()},
        {"shapes", shapes},
        {"picture", dp::greater(shapes, 0).reshape({samples, 1, 16, 16}) + 0.1 * rng.normal({samples, 1, 16, 16})},
        {"noise", rng.normal({samples, 4})},
        {"words", words},
        {"tags", dp::where(is_tagged, words / 10, dp::scalar_like(x, -1)).value().to(dp::int64)},  // -1 is no tag.
        {"topic", dp::greater(dp::sum(words, {1}), dp::scalar_like(words, 75)).to(dp::int64)}}});
}
