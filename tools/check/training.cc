// A few steps on all ranks must give the losses that one rank gives on the CPU.
#include <fmt/core.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

#include "tools/check/checks.h"

namespace paddle_dp::check {
namespace {

constexpr int64_t samples_a_step = 21;
constexpr int64_t step_count = 4;

// It has dense and sparse gradients, a convolution, and several buckets.
struct SmallNet : nn::Module {
  explicit SmallNet(Generator rng)
      : image(add_module("image", nn::Sequential{nn::Conv2d{2, 8, 3, rng, {.padding = 1}}, nn::Tanh{}, nn::AvgPool2d{2},
                                                 nn::Flatten{}, nn::Linear{72, 16, rng}})),
        word(add_module("word", nn::Embedding{50, 16, rng})),
        head(add_module("head", nn::Linear{16, 5, rng})) {}

  Variable operator()(const Batch& batch) const { return head(gelu(image(batch["images"]) + word(batch["words"]))); }

  nn::Sequential image;
  nn::Embedding word;
  nn::Linear head;
};

Tensor losses_on(const Communicator& world, std::optional<DType> half) {
  Generator rng(1);
  constexpr int64_t samples = samples_a_step * step_count;
  const TensorDataset dataset({{"images", rng.normal({samples, 2, 6, 6})},
                               {"words", rng.uniform({samples}, 0, 49.9).to(int64)},
                               {"labels", rng.uniform({samples}, 0, 4.9).to(int64)}});
  const SmallNet net(rng);
  net.to(world.device());
  DataParallelOptions options{.bucket_bytes = 512};
  if (half) options.scaler = LossScaler({.initial_scale = 256});
  const DataParallel parallel{world, net, Momentum(net.parameters(), {.learning_rate = 0.3}), options};
  const DataLoader data{world, dataset, {.global_batch = samples_a_step, .prefetch = 2}};
  std::vector<double> losses;
  for (Step& step : parallel.steps(data.epoch(0))) {
    for (const Batch& part : step.parts()) {
      const Autocast autocast{half};
      step.backward(nn::cross_entropy(net(part), part["labels"]));
    }
    losses.push_back(step.commit().loss.value());
  }
  return Tensor::from(losses);
}

}  // namespace

Findings check_training(const Communicator& world) {
  Findings findings{fmt::format("{} steps in fp32 and in fp16, against one rank on the CPU", step_count)};
  const Tensor expected = losses_on(Communicator::alone(), std::nullopt);
  findings.compare("the losses in fp32", losses_on(world, std::nullopt), expected, 1e-4);
  findings.compare("the losses in fp16", losses_on(world, float16), expected, 2e-3);
  return findings;
}

}  // namespace paddle_dp::check
