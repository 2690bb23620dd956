// Times how long training pauses for a checkpoint, in turn with a plain copy of as many bytes.
// Usage: [paddle-launch --nproc 2] checkpoint_pause FOLDER MIB_OF_WEIGHTS
#include <chrono>
#include <cstring>

#include <fmt/core.h>
#include <paddle_dp/collectives.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;

namespace {

double milliseconds_of(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const dp::Communicator world = dp::Communicator::from_environment();
  dp::Generator rng{1};
  dp::nn::Sequential net;
  const int64_t layers = std::stoi(argv[2]);
  for (int64_t i = 0; i < layers; ++i) net.append(dp::nn::Linear{512, 512, rng});
  const dp::DataParallel parallel(world, net, dp::Adam(net.parameters()),
                                  {.checkpoints = {.folder = argv[1], .every = 1, .keep = 1}});
  const dp::Batch batch{{{"x", rng.normal({1, 512})}}, dp::Tensor::from<int64_t>({0})};
  const dp::Tensor from = dp::Tensor::zeros({3, layers, 513, 512});  // The weights and Adam's two moments.
  const dp::Tensor to = from.clone();

  for (int save = 1; save <= 7; ++save) {
    dp::Step step = parallel.open_step({batch});
    step.backward({dp::sum(net(batch["x"])), 1});
    step.commit();
    double copy = 0;
    if (world.rank() == 0) copy = milliseconds_of([&] { std::memcpy(to.address(), from.address(), from.bytes()); });
    dp::barrier(world);
    // An opening starts the save that is due. This step is then dropped, and does not count.
    const double pause = milliseconds_of([&] { parallel.steps([&] { return std::vector{batch}; }).begin(); });
    const double write = milliseconds_of([&] { parallel.save_checkpoint(); });
    if (world.rank() != 0) continue;
    fmt::print("save {} of {} MiB: pause {:.1f} ms, copy {:.1f} ms, ratio {:.2f}; the write takes {:.0f} ms more\n",
               save, from.bytes() >> 20, pause, copy, pause / copy, write);
  }
}
