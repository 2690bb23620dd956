// A U-Net that labels each pixel of a noisy picture as background, disc or square. Usage: example-unet [EPOCHS]
#include "unet.h"

#include <iostream>

#include <paddle_dp/onnx.h>
#include <paddle_dp/trainer.h>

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
  // Halving twice and doubling again gives the same size only for multiples of 4.
  dp::onnx::export_model(
      "unet.onnx", net,
      {"pictures", dp::Tensor::zeros({1, 1, 16, 16}).to(world.device()), {{0, "batch"}, {2, "height"}, {3, "width"}}},
      {.outputs = {"logits"}, .limits = {{"height", {.multiple = 4}}, {"width", {.multiple = 4}}}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
