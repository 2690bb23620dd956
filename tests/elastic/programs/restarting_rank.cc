// Trains in three phases, none of which has a checkpoint folder, and prints a digest of the weights. In its first
// attempt the last rank dies in the phase that the argument names.
#include <csignal>
#include <cstdlib>
#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = dp::nn;

namespace {

// Its tables are large enough for snapshots to take only their changed rows.
struct Network : nn::Module {
  dp::Generator rng{1};
  nn::Embedding sparse = add_module("sparse", nn::Embedding{3000, 8, rng});
  nn::Embedding frozen = add_module("frozen", nn::Embedding{3000, 8, rng});
  nn::Linear head = add_module("head", nn::Linear{8, 3, rng});

  dp::Variable operator()(const dp::Batch& batch) const { return head(sparse(batch["ids"]) + frozen(batch["ids"])); }
};

}  // namespace

int main(int argc, char** argv) {
  const dp::Communicator world = dp::Communicator::from_environment();
  const char* restarts = std::getenv("TORCHELASTIC_RESTART_COUNT");
  const std::string fatal_phase = argc > 1 && restarts != nullptr && restarts[0] == '0' ? argv[1] : "";
  const Network net;
  net.frozen.freeze();
  std::vector<int64_t> ids(200), labels(200);
  for (int64_t i = 0; i < 200; ++i) std::tie(ids[i], labels[i]) = std::pair(i * i % 3000, i % 3);
  const dp::TensorDataset samples{{{"ids", dp::Tensor::from(ids)}, {"labels", dp::Tensor::from(labels)}}};
  const dp::DataLoader data{world, samples, dp::DataLoaderOptions{20}};
  const auto loss = [](const dp::Variable& output, const dp::Batch& batch) {
    return nn::cross_entropy(output, batch["labels"]);
  };

  const auto after_step = [&](const std::string& phase, const dp::DataParallel& parallel) {
    // Writes from outside the update must reach the snapshots too.
    if (parallel.steps_taken() == 5) net.sparse.weight.value().slice(0, 2000, 3).fill(0.5);
    if (parallel.steps_taken() == 7) net.frozen.weight.value().slice(0, 0, 50).fill(0.25);
    if (parallel.steps_taken() == 12 && phase == fatal_phase && world.rank() == world.size() - 1) std::raise(SIGKILL);
  };
  const auto announce = [](const std::string& phase, const dp::DataParallel& parallel) {
    std::cout << "the " << phase << " goes on at step " << parallel.steps_taken() << std::endl;
  };
  const auto fit = [&](const std::string& phase) {
    const dp::Callback callback{.after_step = [&](const dp::Trainer& trainer, const dp::StepResult&) {
      after_step(phase, trainer.parallel());
    }};
    const dp::Trainer trainer{
        world, net, dp::Adagrad{net.parameters()}, {net, loss}, {.parallel = {.shards = 4}, .callbacks = {callback}}};
    announce(phase, trainer.parallel());
    trainer.fit(data, {.epochs = 2});
  };

  fit("warm-up");
  {
    const dp::DataParallel parallel{
        world, net, dp::Adagrad{net.parameters()}, {.checkpoints = {.in_memory = true}, .shards = 4}};
    announce("loop", parallel);
    while (parallel.position().epoch < 2) {
      for (dp::Step& step : parallel.steps(data.epoch(parallel.position().epoch))) {
        for (const dp::Batch& part : step.parts()) step.backward(loss(net(part), part));
        step.commit();
        after_step("loop", parallel);
      }
    }
  }
  fit("trainer");

  std::string bytes;
  for (const auto& [name, tensor] : net.state()) bytes.append(tensor.data<char>(), tensor.bytes());
  std::cout << "digest " << std::hash<std::string>()(bytes) << std::endl;
}
