// A U-Net that labels each pixel of a noisy picture as background, disc or square. Usage: example-unet [EPOCHS]
#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

nn::Sequential block(int64_t inputs, int64_t outputs, int64_t stride, dp::Generator& rng) {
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

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 10;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const UNet net{rng};
  net.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .shuffle = false}};

  // Most pixels are background, so it weighs less.
  const nn::CrossEntropyOptions options{.label_smoothing = 0.1,
                                        .class_weights = dp::Tensor::from<float>({0.5, 2, 2}).to(world.device())};
  const dp::Task task{.forward = [&](const dp::Batch& part) { return net(part["picture"]); },
                      .loss = [&](const dp::Variable& logits,
                                  const dp::Batch& part) { return nn::cross_entropy(logits, part["shapes"], options); },
                      .metrics = {std::make_shared<dp::Accuracy>("shapes")}};
  // With the default epsilon, Adam would magnify the rounding errors of gradients that are nearly zero.
  const dp::AdamW optimizer{net.parameters(), {.learning_rate = 0.01, .epsilon = 1e-5}};
  const dp::Trainer trainer{world, net, optimizer, task, {.parallel = {.checkpoints = {.folder = "unet"}}}};
  trainer.fit(data, {.epochs = epochs});

  const dp::Scores scores = trainer.evaluate(data.epoch(0));
  if (world.rank() != 0) return 0;
  std::cout << "loss " << scores.at("loss") << ", accuracy on the training pixels " << scores.at("accuracy") << '\n';
  dp::save_safetensors("unet.safetensors", {net.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
