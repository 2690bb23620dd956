// Trains in several phases, and prints a digest of the weights. In its first attempt it fails in the phase that the
// argument names.
#include <cmath>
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

dp::TensorDataset samples() {
  std::vector<int64_t> ids(200), labels(200);
  for (int64_t i = 0; i < 200; ++i) std::tie(ids[i], labels[i]) = std::pair(i * i % 3000, i % 3);
  return dp::TensorDataset({{"ids", dp::Tensor::from(ids)}, {"labels", dp::Tensor::from(labels)}});
}

dp::Loss loss_of(const dp::Variable& output, const dp::Batch& batch) {
  return nn::cross_entropy(output, batch["labels"]);
}

struct Phases {
  dp::Communicator world;
  std::string fatal_phase;
  Network net{};
  dp::DataLoader data{world, samples(), dp::DataLoaderOptions{20}};

  void die_in(const std::string& phase) const {
    if (phase == fatal_phase && world.rank() == world.size() - 1) std::raise(SIGKILL);
  }

  // Writes from outside the update must reach the snapshots too.
  void edit_or_die(const std::string& phase, const dp::DataParallel& parallel) const {
    if (parallel.steps_taken() == 5) net.sparse.weight.value().slice(0, 2000, 3).fill(0.5);
    if (parallel.steps_taken() == 7) net.frozen.weight.value().slice(0, 0, 50).fill(0.25);
    if (parallel.steps_taken() == 12) die_in(phase);
  }

  static void announce(const std::string& phase, const dp::DataParallel& parallel) {
    std::cout << "the " << phase << " goes on at step " << parallel.steps_taken() << std::endl;
  }

  void fit(const std::string& phase, const dp::Callback& callback,
           const dp::CheckpointOptions& checkpoints = {}) const {
    const dp::Trainer trainer{world,
                              net,
                              dp::Adagrad{net.parameters()},
                              {net, loss_of},
                              {.parallel = {.checkpoints = checkpoints, .shards = 4}, .callbacks = {callback}}};
    announce(phase, trainer.parallel());
    if (checkpoints.folder.empty()) net.head.weight.value().slice(0, 0, 1).fill(0.1);  // As if it loaded weights late.
    trainer.fit(data, {.epochs = 2, .steps = 15});
  }

  void loop() const {
    const dp::DataParallel parallel{
        world, net, dp::Adagrad{net.parameters()}, {.checkpoints = {.in_memory = true}, .shards = 4}};
    announce("loop", parallel);
    while (parallel.position().epoch < 2) {
      for (dp::Step& step : parallel.steps(data.epoch(parallel.position().epoch))) {
        for (const dp::Batch& part : step.parts()) step.backward(loss_of(net(part), part));
        step.commit();
        edit_or_die("loop", parallel);
      }
    }
  }

  void run() const {
    using dp::StepResult, dp::Trainer;
    net.frozen.freeze();
    fit("warm-up", {});
    loop();
    fit("trainer",
        {.after_step = [&](const Trainer& trainer, const StepResult&) { edit_or_die("trainer", trainer.parallel()); }});
    fit("last epoch", {.after_epoch = [&](const Trainer& trainer, const dp::Scores&) {
          if (trainer.epochs() == 2) die_in("last epoch");
          if (trainer.epochs() == 2) net.frozen.weight.value().slice(0, 60, 1).fill(2);
        }});
    fit("stop", {.after_step =
                     [](const Trainer& trainer, const StepResult&) {
                       if (trainer.parallel().steps_taken() == 9) trainer.parallel().request_stop();
                     },
                 .after_fit = [&](const Trainer&) { die_in("stop"); }});
    fit("divergence",
        {.after_step =
             [&](const Trainer& trainer, const StepResult&) {
               if (fatal_phase == "divergence" && trainer.parallel().steps_taken() == 6)
                 net.head.weight.value().fill(NAN);
             }},
        {.folder = "saved", .every = 4});
  }
};

}  // namespace

int main(int argc, char** argv) {
  const char* restarts = std::getenv("TORCHELASTIC_RESTART_COUNT");
  const Phases phases{dp::Communicator::from_environment(),
                      argc > 1 && restarts != nullptr && restarts[0] == '0' ? argv[1] : ""};
  phases.run();
  std::string bytes;
  for (const auto& [name, tensor] : phases.net.state()) bytes.append(tensor.data<char>(), tensor.bytes());
  std::cout << "digest " << std::hash<std::string>()(bytes) << std::endl;
}
