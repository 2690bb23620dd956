// The code of docs/observing.md.
#include <iostream>

#include <paddle_dp/counters.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/tracer.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main() {
  const auto world = dp::Communicator::from_environment();
  dp::Generator rng{1};
  const nn::Linear net{4, 2, rng};
  const dp::Sgd optimizer{net.parameters()};
  const dp::TensorDataset samples{{{"x", rng.normal({32, 4})}, {"y", dp::Tensor::zeros({32}, dp::int64)}}};
  const dp::DataLoader data{world, samples, {.global_batch = 8}};
  {
    const dp::Task task{[&](const dp::Batch& batch) { return net(batch["x"]); },
                        [](const dp::Variable& y, const dp::Batch& batch) { return nn::cross_entropy(y, batch["y"]); }};
    const dp::TrainerOptions options{.callbacks = {dp::show_progress(), dp::write_curves("curves")}};
    dp::Trainer{world, net, optimizer, task, options}.fit(data, {.epochs = 2});
  }
  const dp::DataParallel parallel{world, net, optimizer};

  dp::Progress progress{world, {.epochs = 2, .steps_per_epoch = data.steps_per_epoch()}};
  dp::Curves curves{world, "curves"};
  dp::Tracer tracer{world, "trace.json"};
  static dp::StatValue<int64_t> samples_seen{"samples_seen"};
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (dp::Step& step : parallel.steps(data.epoch(epoch))) {
      for (const dp::Batch& part : step.parts()) {
        const dp::RecordEvent scope{"one part"};
        samples_seen.increase(part.size());
        step.backward(nn::cross_entropy(net(part["x"]), part["y"]));
      }
      const dp::StepResult result = step.commit();
      progress.record(parallel, result);
      curves.record(parallel, optimizer, result);
    }
  }
  progress.finish();
  const dp::TraceSummary summary = tracer.finish();
  const std::string counters = dp::counters_as_json(world);
  if (world.rank() == 0) std::cout << to_string(summary) << '\n' << counters << '\n';
}
