// A rank that shows one behaviour, mostly a fault: gpu_rank SCENARIO. It prints the error that it gets, or "no error".
#include <csignal>
#include <future>
#include <map>

#include <fmt/core.h>
#include <paddle_dp/collectives.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/ops.h>

#include "executor/data/upload.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

Tensor ones_on(const Communicator& world, int64_t count = 1000) {
  return Tensor::full({count}, 1, float32, world.device());
}

// The simulated card takes a minute over this, and a real one a moment.
void keep_card_busy(const Communicator& world) {
  const Variable square = Tensor::zeros({1024, 1024}, float32, world.device());
  for (int i = 0; i < 200; ++i) matmul(square, square);
}

void sum_and_read(const Communicator& world, int64_t count = 1000) {
  const Tensor values = ones_on(world, count);
  all_reduce(world, values);
  fmt::print("the sum is {}\n", values.to_vector<float>()[0]);
}

void die_before_the_call(const Communicator& world) {
  if (world.rank() == 1) std::raise(SIGKILL);
  sum_and_read(world);
}

// The hosts agree on the call, and rank 1's card never gets to it.
void die_during_the_call(const Communicator& world) {
  if (world.rank() != 1) return sum_and_read(world);
  keep_card_busy(world);
  all_reduce(world, ones_on(world));
  std::raise(SIGKILL);
}

// Other threads are the first to wait, as the loader's may be. Each must get the error each time, and drops it.
void read_after_an_abort(const Communicator& world) {
  if (world.rank() == 1) return die_during_the_call(world);
  const Tensor values = ones_on(world);
  std::async(std::launch::async, [&] { all_reduce(world, values); }).wait();
  const auto read_twice = [&] {
    for (int attempt = 0; attempt < 2; ++attempt) try {
        Stream::compute(world.device()).synchronize();
        fmt::print("the sum is there for a thread\n");
      } catch (const CommunicationError&) {
        continue;
      }
  };
  std::array readers{std::thread(read_twice), std::thread(read_twice)};
  for (std::thread& reader : readers) reader.join();
  fmt::print("the sum is {}\n", values.to_vector<float>()[0]);
}

void stall_on_the_card(const Communicator& world) {
  if (world.rank() == 1) keep_card_busy(world);
  sum_and_read(world);
}

void disagree(const Communicator& world) { sum_and_read(world, world.rank() == 1 ? 2000 : 1000); }

void upload_beside_work(const Communicator& world) {
  keep_card_busy(world);
  const Event work = Stream::compute(world.device()).record();
  Upload({{{{"x", Tensor::zeros({1000})}}}}, world.device()).landed().synchronize();
  fmt::print("the upload has landed {} the work\n", work.has_happened() ? "after" : "during");
}

// Each of the three weights has a bucket of its own. Rank 0 prints its updates, between the simulated NCCL's lines.
void update_three_buckets(const Communicator& world) {
  Generator rng(1);
  const auto layer = [&] { return nn::Linear{5, 5, rng, {.bias = false}}; };
  const nn::Sequential net{layer(), layer(), layer()};
  net.to(world.device());
  const auto say = [&](const ParameterUpdate& update) {
    if (world.rank() == 0) fmt::print("update at the rate {}\n", update.learning_rate);
  };
  const Optimizer optimizer{net.parameters(), {.name = "say", .apply = say}, {.learning_rate = 1}};
  optimizer.set_schedule([](int64_t step) { return static_cast<double>(step + 1); });
  const DataParallel parallel{world, net, optimizer, {.bucket_bytes = 1}};
  int left = 2;
  const auto source = [&] {
    return std::vector<Batch>(left-- > 0 ? 1 : 0, {{{"x", Tensor::zeros({1, 5})}}, Tensor::zeros({1}, int64)});
  };
  for (Step& step : parallel.steps(source)) {
    for (const Batch& part : step.parts()) step.backward({sum(net(part["x"])), 1});
    step.commit();
  }
}

// The simulated card refuses memory that two streams use without a wait between them.
void sum_on_own_stream(const Communicator& world) {
  const Stream owner(world.device());
  const Tensor values = Tensor::empty({1000}, float32, world.device());
  owner.wait(Stream::compute(world.device()).record());
  launch(Map<fn::Constant>{{2}, {}, values}, owner);
  Work work;
  {
    const OnStream scope(Stream::wrap(world.device(), owner.native()));
    work = start_all_reduce(world, values);
  }
  {
    const OnStream scope(owner);
    work.wait();
  }
  launch(Map<fn::DivideBy>{{4}, {values}, values}, owner);
  const OnStream scope(owner);
  fmt::print("a quarter of the sum is {}\n", values.to_vector<float>()[0]);
}

void forget_a_wait(const Communicator& world) {
  const Tensor values = ones_on(world);
  launch(Map<fn::Relu>{{}, {values}, values}, Stream(world.device()));
}

void free_a_block_early(const Communicator& world) {
  const Stream other(world.device());
  Tensor values = ones_on(world);
  other.wait(Stream::compute(world.device()).record());
  launch(Map<fn::Relu>{{}, {values}, values}, other);
  values = {};
  ones_on(world);
}

// Only a sanitizer, or the guard page of the simulated card, notices this.
void write_past_the_end(const Communicator& world) {
  const Tensor block = Tensor::empty({1024}, float32, world.device());
  fmt::print(stderr, "writing past the end\n");
  launch(Map<fn::Constant>{{1}, {}, Tensor::wrap(block.address(), {1025}, float32, world.device())});
  Stream::compute(world.device()).synchronize();
}

void read_the_card(const Communicator& world) { fmt::print("{}\n", *ones_on(world).data<float>()); }

}  // namespace
}  // namespace paddle_dp

int main(int argc, char** argv) try {
  using namespace paddle_dp;
  const std::map<std::string, void (*)(const Communicator&)> scenarios{{"die-before-the-call", die_before_the_call},
                                                                       {"die-during-the-call", die_during_the_call},
                                                                       {"read-after-an-abort", read_after_an_abort},
                                                                       {"stall-on-the-card", stall_on_the_card},
                                                                       {"disagree", disagree},
                                                                       {"upload-beside-work", upload_beside_work},
                                                                       {"update-three-buckets", update_three_buckets},
                                                                       {"sum-on-own-stream", sum_on_own_stream},
                                                                       {"forget-a-wait", forget_a_wait},
                                                                       {"free-a-block-early", free_a_block_early},
                                                                       {"write-past-the-end", write_past_the_end},
                                                                       {"read-the-card", read_the_card}};
  scenarios.at(argc == 2 ? argv[1] : "")(Communicator::from_environment({.device = choose_device(DeviceKind::gpu)}));
  fmt::print("no error\n");
  return 0;
} catch (const std::exception& error) {
  fmt::print("error: {}\n", error.what());
  return 1;
}
