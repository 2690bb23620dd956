// Writes samples.safetensors, which the other programs of this folder train on. Its samples are in random order.
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>
#include <paddle_dp/safetensors.h>

namespace dp = paddle_dp;

int main() {
  constexpr int64_t samples = 500;
  dp::Generator rng{/*seed=*/1};
  const dp::Tensor x = rng.normal({samples, 2});
  const dp::Tensor words = rng.uniform({samples, 3}, 0, 50).to(dp::int64);
  const dp::Tensor is_tagged = dp::less(rng.uniform({samples, 3}, 0, 1), dp::scalar_like(x, 0.3));
  dp::save_safetensors(
      "samples.safetensors",
      {{{"x", x},
        {"shaken_x", (x + 0.1 * rng.normal({samples, 2})).value()},
        {"on_circle", (x / dp::sqrt(dp::sum(x * x, {1}, true))).value()},
        {"noise", rng.normal({samples, 4})},
        {"words", words},
        {"tags", dp::where(is_tagged, words / 10, dp::scalar_like(x, -1)).value().to(dp::int64)},  // -1 is no tag.
        {"topic", dp::greater(dp::sum(words, {1}), dp::scalar_like(words, 75)).to(dp::int64)}}});
}
