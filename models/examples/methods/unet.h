#pragma once

#include <paddle_dp/nn.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

inline nn::Sequential block(int64_t inputs, int64_t outputs, int64_t stride, dp::Generator& rng) {
  return {nn::Conv2d{inputs, outputs, 3, rng, {.stride = stride, .padding = 1, .bias = false}},
          nn::GroupNorm{/*groups=*/2, outputs}, nn::Silu{}};
}

// It halves the picture twice. One way back up is learnt, and the other is bilinear resizing.
struct UNet : nn::Module {
  explicit UNet(dp::Generator& rng)
      : down1{add_module("down1", block(1, 8, /*stride=*/1, rng))},
        down2{add_module("down2", block(8, 16, /*stride=*/2, rng))},
        bottom{add_module("bottom", block(16, 32, /*stride=*/2, rng))},
        enlarge{add_module("enlarge", nn::ConvTranspose2d{32, 16, 2, rng, {.stride = 2}})},
        up2{add_module("up2", block(16 + 16, 16, /*stride=*/1, rng))},
        up1{add_module("up1", block(16 + 8, 8, /*stride=*/1, rng))},
        head{add_module("head", nn::Conv2d{8, 3, 1, rng})} {}

  // From [batch, 1, height, width] to [batch, height, width, classes]: a loss takes the classes on the last axis.
  dp::Variable operator()(const dp::Variable& pictures) const {
    const dp::Variable full = down1(pictures);
    const dp::Variable half = down2(full);
    dp::Variable x = up2(dp::concat({enlarge(bottom(half)), half}, 1));
    x = dp::interpolate(x, {full.size(2), full.size(3)}, {.mode = dp::Interpolation::bilinear});
    return dp::permute(head(up1(dp::concat({x, full}, 1))), {0, 2, 3, 1});
  }

  nn::Sequential down1, down2, bottom;
  nn::ConvTranspose2d enlarge;
  nn::Sequential up2, up1;
  nn::Conv2d head;
};
