// Usage: run_rules INPUT OUTPUT. Takes "weight" through a step for each of "gradients", with each rule.
#include <paddle_dp/optim.h>
#include <paddle_dp/safetensors.h>

namespace dp = paddle_dp;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const dp::NamedTensors input = dp::load_safetensors(argv[1]).tensors;
  dp::NamedTensors results;
  const auto fresh = [&](const char* name) {
    return std::vector{dp::Variable::parameter(results[name] = input.at("weight").clone())};
  };
  const std::vector<dp::Optimizer> optimizers{
      dp::RmsProp(fresh("rmsprop"), {.weight_decay = 0.1}),
      dp::RmsProp(fresh("rmsprop-centered"), {.momentum = 0.9, .centered = true}),
      dp::Lion(fresh("lion"), {.learning_rate = 0.01, .weight_decay = 0.1}),
      dp::Lamb(fresh("lamb"), {.learning_rate = 0.01, .weight_decay = 0.1}),
      dp::Lars(fresh("lars"), {.weight_decay = 0.1}),
      dp::Muon(fresh("muon"), {.learning_rate = 0.01})};
  const dp::Tensor& gradients = input.at("gradients");
  for (const dp::Optimizer& optimizer : optimizers) {
    for (int64_t step = 0; step < gradients.size(0); ++step) {
      optimizer.parameters()[0].set_gradient(gradients.slice(0, step, 1).reshape(input.at("weight").shape()));
      optimizer.step();
    }
  }
  dp::save_safetensors(argv[2], {results});
}
