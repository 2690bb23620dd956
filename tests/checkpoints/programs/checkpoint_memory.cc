// Measures what saving a checkpoint adds to each rank's resident memory.
// Usage: paddle-launch --nproc 4 checkpoint_memory FOLDER MIB_OF_STATE
#include <fstream>

#include <fmt/core.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;

namespace {

double mib_in_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kib;
  }
  return kib / 1024;
}

double mib_added_by(const std::function<void()>& action) {
  dp::empty_cache(dp::cpu);                     // Or the action could use memory that is resident already.
  std::ofstream("/proc/self/clear_refs") << 5;  // Sets the peak to what is resident now.
  const double before = mib_in_status("VmRSS:");
  action();
  return mib_in_status("VmHWM:") - before;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const dp::Communicator world = dp::Communicator::from_environment();
  dp::Generator rng{1};
  dp::nn::Sequential net;
  const int layers = (std::stoi(argv[2]) + 11) / 12;  // Each has 4 MiB of weights, and Adam's two moments.
  for (int i = 0; i < layers; ++i) net.append(dp::nn::Linear{1024, 1024, rng, {.bias = false}});
  const dp::DataParallel parallel(world, net, dp::Adam(net.parameters()),
                                  {.checkpoints = {.folder = argv[1], .every = 0}});
  const dp::Batch batch{{{"x", rng.normal({1, 1024})}}, dp::Tensor::from<int64_t>({0})};
  for (int i = 0; i < 2; ++i) {
    dp::Step step = parallel.open_step({batch});
    step.backward({dp::sum(net(batch["x"])), 1});
    step.commit();
  }
  const double added = mib_added_by([&] { parallel.save_checkpoint(); });
  const double part = 12.0 * layers / world.size();
  fmt::print("saving {} MiB adds {:.0f} MiB, which is {:.2f} times this rank's part of {:.0f} MiB\n", 12 * layers,
             added, added / part, part);
}
