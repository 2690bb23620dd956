// Replayed steps, which are graphs on a card, must give the losses and the weights of eager ones on the same device.
#include <fmt/core.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/sequence.h>

#include "tools/check/checks.h"

namespace paddle_dp::check {
namespace {

constexpr int64_t replay_steps = 8;

// It has a convolution, a batch norm, a table, attention and dropout, and several buckets.
struct MixedNet : nn::Module {
  explicit MixedNet(Generator rng)
      : image(add_module("image", nn::Sequential{nn::Conv2d{8, 8, 3, rng}, nn::BatchNorm{8}, nn::Tanh{}, nn::Flatten{},
                                                 nn::Linear{32, 16, rng}})),
        words(add_module("words", nn::Embedding{50, 16, rng, {.sparse = false}})),
        block(add_module("block", nn::TransformerBlock{16, 2, rng, {.dropout = 0.1}})) {}

  Variable operator()(const Batch& batch) const {
    return image(batch["images"]) + mean(block(words(batch["words"]), {.causal = true}), {1});
  }

  nn::Sequential image;
  nn::Embedding words;
  nn::TransformerBlock block;
};

struct Trained {
  NamedTensors results;
  std::string plan;
  int64_t eager_parts = 0;
};

Trained train_mixed_net(const Communicator& world, bool capture) {
  Generator rng(1);
  const int64_t batch = int64_t{2} * world.size();
  const int64_t samples = batch * replay_steps;
  const TensorDataset dataset({{"images", rng.normal({samples, 8, 4, 4})},
                               {"words", rng.uniform({samples, 8}, 0, 49.9).to(int64)},
                               {"labels", rng.uniform({samples}, 0, 15.9).to(int64)}});
  const MixedNet net(rng);
  net.to(world.device());
  const AdamW optimizer(net.parameters(), {.learning_rate = 0.01, .clipping = {.global_norm = 1}});
  const DataParallel parallel{world, net, optimizer, {.bucket_bytes = 8192, .capture = capture}};
  Trained trained;
  std::vector<double> losses;
  for (Step& step : parallel.steps(DataLoader{world, dataset, {.global_batch = batch, .prefetch = 2}}.epoch(0))) {
    for (const Batch& part : step.parts()) {
      const Autocast half{float16};
      step.backward(nn::cross_entropy(net(part), part["labels"]));
      ++trained.eager_parts;
    }
    losses.push_back(step.commit().loss.value());
  }
  trained.results = net.state();
  trained.results["the losses"] = Tensor::from(losses);
  trained.plan = parallel.plan();
  return trained;
}

}  // namespace

Findings check_replay(const Communicator& world) {
  Findings findings{fmt::format("{} steps with capture, against those without", replay_steps)};
  const Trained eager = train_mixed_net(world, false);
  const Trained captured = train_mixed_net(world, true);
  for (const auto& [name, tensor] : eager.results) findings.compare(name, captured.results.at(name), tensor, 1e-4);
  const std::string outcome = captured.plan.substr(captured.plan.rfind('\n') + 1);
  if (captured.eager_parts == replay_steps) findings.faults.push_back("nothing was replayed. " + outcome);
  if (world.device().kind == DeviceKind::gpu && outcome.find("graph(s)") == std::string::npos)
    findings.faults.push_back("no graph was made. " + outcome);
  return findings;
}

}  // namespace paddle_dp::check
