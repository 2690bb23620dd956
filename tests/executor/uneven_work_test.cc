// Random mixes of every kind of uneven work, against a plain loop that knows nothing of ranks.
#include <gmock/gmock.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

constexpr int64_t uneven_samples = 60;

struct RanksShare {
  std::vector<std::vector<int64_t>> parts;  // Perhaps none, perhaps empty ones.
  bool vetoes = false, abandons = false;
};

// [rank][step]. A rank's data may end early; rank 0 has a sample in every step.
using UnevenPlan = std::vector<std::vector<RanksShare>>;

UnevenPlan random_plan(Generator& rng) {
  constexpr int64_t steps = 6;
  UnevenPlan plan(1 + rng.below(5));
  for (std::vector<RanksShare>& shares : plan) {
    shares.resize(&shares == plan.data() ? steps : rng.below(steps + 1));
    for (RanksShare& share : shares) {
      share = {std::vector<std::vector<int64_t>>(rng.below(4)), rng.below(20) == 0, rng.below(20) == 0};
      for (std::vector<int64_t>& ids : share.parts) {
        for (int64_t left = rng.below(3); left > 0; --left) ids.push_back(rng.below(uneven_samples));
      }
      if (&shares == plan.data()) share.parts.push_back({rng.below(uneven_samples)});
    }
  }
  return plan;
}

// Each sample chooses its own branch, and counts as 0 to 2 tokens. Nobody uses `spare`.
struct BranchingNet : nn::Module {
  Loss loss_of(const Batch& part) const {
    Variable total = Tensor::zeros({});
    int64_t tokens = 0;
    for (const int64_t id : part.ids.values<int64_t>()) {
      const Batch one = batch_of({id});
      Variable output = id % 4 == 0 ? toy.hidden(one["x"]) : toy.features(one);
      if (id % 4 == 1) output = toy.head(output);
      if (id % 8 == 2) output = linear(output, toy.words.weight);
      total = total + sum(tanh(output)) * static_cast<double>(id % 3);
      tokens += id % 3;
    }
    return {total, tokens};
  }

  Batch batch_of(const std::vector<int64_t>& ids) const { return {data.load({ids}), Tensor::from(ids)}; }

  Momentum optimizer() const {
    return Momentum(parameters(), {.learning_rate = 0.05, .weight_decay = 0.1, .clipping = {.global_norm = 3}});
  }

  TensorDataset data = toy_data(uneven_samples);
  ToyNet toy = add_module("toy", ToyNet());
  Variable spare = add_parameter("spare", Tensor::full({2}, 1));
};

NamedTensors follow_alone(const UnevenPlan& plan) {
  const BranchingNet net;
  const Momentum optimizer = net.optimizer();
  for (size_t step = 0; step < plan[0].size(); ++step) {
    std::vector<int64_t> all;
    bool skipped = false;
    for (const std::vector<RanksShare>& shares : plan) {
      if (step >= shares.size()) continue;
      skipped = skipped || shares[step].vetoes || shares[step].abandons;
      for (const std::vector<int64_t>& ids : shares[step].parts) all.insert(all.end(), ids.begin(), ids.end());
    }
    const Loss loss = net.loss_of(net.batch_of(all));
    if (skipped || loss.count().item() == 0) continue;
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
  }
  return net.state();
}

NamedTensors follow_as_rank(const Communicator& world, const std::vector<RanksShare>& shares,
                            const DataParallelOptions& options) {
  const BranchingNet net;
  const DataParallel parallel(world, net, net.optimizer(), options);
  const auto share = [&] {
    return parallel.steps_taken() < std::ssize(shares) ? shares[parallel.steps_taken()] : RanksShare{};
  };
  const auto source = [&] {
    std::vector<Batch> parts;
    for (const std::vector<int64_t>& ids : share().parts) parts.push_back(net.batch_of(ids));
    return parts;
  };
  for (Step& step : parallel.steps(source)) {
    for (const Batch& part : step.parts()) {
      step.backward(net.loss_of(part));
      if (share().abandons) break;
    }
    if (share().abandons) continue;
    if (share().vetoes) step.veto();
    step.commit();
  }
  return net.state();
}

TEST(UnevenWork, AnyMixGivesTheAnswerOfOneProcess) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Generator rng{seed};
    const UnevenPlan plan = random_plan(rng);
    const NamedTensors expected = follow_alone(plan);
    DataParallelOptions options{.bucket_bytes = 1 + rng.below(400), .compare_every = 1};
    if (seed % 2 == 0) options.scaler = LossScaler();
    run_ranks(static_cast<int>(plan.size()), [&](const Communicator& world) {
      EXPECT_TRUE(is_close(follow_as_rank(world, plan[world.rank()], options), expected, 1e-5)) << "seed " << seed;
    });
  }
}

TEST(DataLoader, SamplesWithCostsAreDealtSoThatTheRanksGetEqualWork) {
  struct Texts : Dataset {
    int64_t size() const override { return 6; }
    NamedTensors load(const LoadRequest& /*request*/) const override { return {}; }
    std::optional<int64_t> cost(int64_t id) const override { return std::array{9, 5, 4, 1, 2, 1}.at(id); }
  };
  run_ranks(2, [](const Communicator& world) {
    const Batch part = DataLoader(world, Texts{}, {.global_batch = 6, .shuffle = false}).epoch(0)().at(0);
    EXPECT_EQ(part.ids.to_vector<int64_t>(),
              (world.rank() == 0 ? std::vector<int64_t>{0, 4} : std::vector<int64_t>{1, 2, 3, 5}));
  });
}

}  // namespace
}  // namespace paddle_dp::test
