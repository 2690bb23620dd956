// A rank that plays the part that its first argument names.
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include <paddle_dp/collectives.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/stats.h>
#include <paddle_dp/tracer.h>
#include <paddle_dp/trainer.h>

#include "models/job/report.h"

namespace paddle_dp {
namespace {

using Arguments = std::vector<std::string>;
using std::chrono::milliseconds;

constexpr const char* awkward_name = "\"a\\b\" </script>\n\xff é";

// Arguments: the most events. Rank 1 takes 50 ms longer over each of 12 steps, and more on a machine so busy that this
// would not stand out.
void trace_a_slow_rank(const Communicator& world, const Arguments& arguments) {
  Tracer tracer(world, "trace.json", {.most_events = std::stol(arguments.at(0))});
  const Communicator copy = world.split(0);
  std::chrono::steady_clock::duration in_collectives{};
  for (int step = 0; step < 12; ++step) {
    const RecordEvent whole("step", EventType::step);
    RecordEvent work(awkward_name);
    if (world.rank() == 1) std::this_thread::sleep_for(milliseconds(50) + in_collectives);
    work.end();
    const auto start = std::chrono::steady_clock::now();
    start_all_reduce(copy, Tensor::zeros({100})).wait();
    barrier(world);
    in_collectives = std::chrono::steady_clock::now() - start;
  }
  const TraceSummary summary = tracer.finish();
  if (world.rank() == world.size() - 1) std::cout << to_string(summary) << '\n';
}

// The last rank never makes the second call.
void hang(const Communicator& world, const Arguments& /*arguments*/) {
  const Communicator reversed = world.split(0, -world.rank());
  announce_step(7);
  all_reduce(reversed, Tensor::zeros({3}));
  std::cout << "pid " << getpid() << " of rank " << world.rank() << std::endl;
  while (world.rank() == world.size() - 1) pause();
  all_reduce(reversed, Tensor::zeros({5}));
}

void cross_two_groups(const Communicator& world, const Arguments& /*arguments*/) {
  const Communicator copy = world.split(0);
  barrier(world.rank() == 0 ? world : copy);
}

// Rank 1 is the cause, but it is the last to end, and neither says a word.
void fail_slowly(const Communicator& world, const Arguments& /*arguments*/) try {
  if (world.rank() == 0) barrier(world);
  world.abort("no reason");
  std::this_thread::sleep_for(milliseconds(300));
  _exit(5);
} catch (const CommunicationError&) {
  _exit(1);
}

// Only rank 1 has a counter of its own.
void print_a_report(const Communicator& world, const Arguments& /*arguments*/) {
  std::optional<StatValue<double>> own;
  if (world.rank() == 1) own.emplace(awkward_name).increase(2.5);
  Generator rng{1};
  const nn::Linear net{4, 2, rng};
  const std::string report = models::make_report(world, net, {world, net, Sgd(net.parameters())}, {}, {}, "test", {});
  if (world.rank() == 0) std::cout << report;
}

// Arguments: the epochs, of 4 steps of at least 50 ms each.
void fit(const Communicator& world, const Arguments& arguments) {
  struct OddlyNamed : Metric {
    void add(const Tensor& /*output*/, const Batch& /*batch*/) override {}
    Scores finish(const Communicator& /*world*/) override { return {{awkward_name, 0.5}}; }
  };
  Generator rng{1};
  const nn::Linear net{4, 2, rng};
  const DataLoader data{world, TensorDataset{{{"x", rng.normal({32, 4})}, {"y", Tensor::zeros({32}, int64)}}}, {8}};
  const Task task{
      .forward = [&](const Batch& batch) { return net(batch["x"]); },
      .loss = [](const Variable& logits, const Batch& batch) { return nn::cross_entropy(logits, batch["y"]); },
      .metrics = {std::make_shared<OddlyNamed>()}};
  const Callback slow_and_talkative{
      .after_step = [](const Trainer&, const StepResult&) { std::this_thread::sleep_for(milliseconds(50)); },
      .after_epoch = [](const Trainer& trainer,
                        const Scores&) { std::cout << "done " << trainer.epochs() << std::endl; }};
  const Trainer trainer{world,
                        net,
                        Sgd(net.parameters(), {.learning_rate = 0.25}),
                        task,
                        {.parallel = {.scaler = LossScaler({.initial_scale = 1024})},
                         .callbacks = {slow_and_talkative, show_progress(), write_curves("curves")}}};
  trainer.fit(data, {.epochs = std::stol(arguments.at(0)), .validation = data});
}

}  // namespace
}  // namespace paddle_dp

int main(int argc, char** argv) try {
  using namespace paddle_dp;
  const std::map<std::string, void (*)(const Communicator&, const Arguments&)> parts{
      {"trace", trace_a_slow_rank}, {"hang", hang}, {"cross", cross_two_groups},
      {"fail", fail_slowly},        {"fit", fit},   {"report", print_a_report}};
  parts.at(argv[1])(Communicator::from_environment(), {argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
