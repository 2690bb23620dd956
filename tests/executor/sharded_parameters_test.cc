#include <gmock/gmock.h>
#include <paddle_dp/model_file.h>
#include <paddle_dp/optim.h>
#include <paddle_dp/sharding.h>

#include "executor/sync/memory_need.h"
#include "tests/collectives/worlds.h"
#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Its table is its head too, and its second layer is frozen. The first class takes another layer than the rest.
struct LayeredNet : nn::Module {
  explicit LayeredNet(Generator rng = Generator{2}.deferred())
      : words(add_module("words", nn::Embedding{20, 24, rng, {.sparse = false, .deviation = 0.3}})),
        first(add_module("first", nn::Linear{4, 24, rng})) {
    for (int i = 0; i < 5; ++i) layers.push_back(add_module("layers." + std::to_string(i), nn::Linear{24, 24, rng}));
    layers[1].freeze();
  }

  Variable operator()(const Batch& batch) const {
    Variable x = first(batch["x"]) + sum(words(batch["words"]), {1});
    x = x + tanh(layers[1](tanh(layers[0](x))));
    x = recompute([x, layer = layers[2]] { return x + tanh(layer(x)); });
    const Variable is_first = unsqueeze(equal(batch["labels"], 0), 1);
    const double firsts = sum(is_first).item();
    if (firsts > 0) x = where(is_first.value(), tanh(layers[3](x)), x);
    if (firsts < static_cast<double>(batch.size())) x = where(is_first.value(), x, tanh(layers[4](x)));
    return linear(x, words.weight);
  }

  nn::Embedding words;
  nn::Linear first;
  std::vector<nn::Linear> layers;
};

NamedTensors gathered_state(const nn::Module& net) {
  NamedTensors weights;
  with_weights(net, [&] { weights = copy_of(net.state()); });
  return weights;
}

struct ShardedRun {
  const char* name;
  DataParallelOptions options{};
  DataLoaderOptions batches{.global_batch = 5};
  bool uses_lamb = false, uses_terms = false, edits_gradients = false, thaws = false;
  std::optional<DType> half{};
  double tolerance = 1e-5;
};

// The last batch of an epoch has one sample, so most ranks are empty in it.
NamedTensors train_layers(const Communicator& world, const ShardedRun& run, int64_t epochs = 2) {
  const LayeredNet net;
  const Optimizer optimizer = run.uses_lamb ? Optimizer(Lamb(net.parameters(), {.learning_rate = 0.01}))
                                            : Momentum(net.parameters(), {.learning_rate = 0.1, .weight_decay = 0.01});
  optimizer.set_clipping({.global_norm = 1});
  const DataParallel parallel(world, net, optimizer, run.options);
  const DataLoader data(world, toy_data(11), run.batches);
  for (int64_t epoch = parallel.position().epoch; epoch < epochs; ++epoch) {
    if (run.thaws && epoch == 1) net.layers[1].freeze(false), net.first.freeze();
    for (Step& step : parallel.steps(data.epoch(epoch))) {
      if (parallel.steps_taken() == 1 && world.rank() == world.size() - 1) continue;  // A veto.
      for (const Batch& part : step.parts()) {
        const Autocast cast(run.half);
        const Variable logits = net(part);
        const Loss loss = toy_loss(logits, part);
        run.uses_terms ? step.backward({{"a", loss}, {"b", {sum(logits * logits), logits.numel()}, 0.1}})
                       : step.backward(loss);
      }
      if (run.edits_gradients) step.reduce_gradients();
      if (run.edits_gradients && net.first.weight.grad()) net.first.weight.set_gradient(net.first.weight.grad() * 0.5);
      step.commit();
    }
  }
  parallel.save_checkpoint();
  NamedTensors outcome = gathered_state(net);
  const Scores scores = evaluate(world, net, {net, toy_loss}, DataLoader(world, toy_data(4), {3}).epoch(0));
  if (run.options.shards == 0) outcome["loss"] = Tensor::full({}, scores.at("loss"));
  return outcome;
}

// In shared memory; gathered over unequal hosts; and with a copy in the shared memory of each of two hosts.
struct Sharding {
  std::vector<int> hosts;
  bool is_within_hosts = false;
};
const std::vector<Sharding> shardings{{{0, 0, 0}}, {{0, 1, 0}}, {{0, 1, 1, 0}, true}};

ShardedRun sharded(ShardedRun run, const Sharding& sharding = {}) {
  (sharding.is_within_hosts ? run.options.shard_within_hosts : run.options.shard_parameters) = true;
  return run;
}

TEST(ShardedParameters, GiveTheWeightsOfOneRankWhereRanksTakeDifferentBlocksOrNone) {
  const std::vector<ShardedRun> runs{
      {"plain"},
      {"accumulated and thawed", {}, {.global_batch = 5, .accumulate = 2}, false, false, false, true},
      {.name = "whole tensors", .uses_lamb = true, .tolerance = 1e-4},
      {.name = "terms", .batches = {.global_batch = 5, .accumulate = 2}, .uses_terms = true},
      {.name = "edited", .edits_gradients = true},
      {.name = "scaled",
       .options = {.scaler = LossScaler({.initial_scale = 1 << 18})},
       .half = float16,
       .tolerance = 5e-3},
      {.name = "compressed", .options = {.compression = {bfloat16}}, .tolerance = 5e-3},
      {"reproducible", {.shards = 7}, {.global_batch = 10, .accumulate = 2}, false, false, false, false, {}, 0},
      {.name = "reproducible terms", .options = {.shards = 4}, .uses_terms = true, .tolerance = 0}};
  std::vector<NamedTensors> expected;
  expected.reserve(runs.size());
  for (const ShardedRun& run : runs)
    expected.push_back(weights_on(1, [&](const Communicator& world) { return train_layers(world, run); }));
  for (const Sharding& sharding : shardings) {
    run_hosts(sharding.hosts, [&](const Communicator& world) {
      for (size_t i = 0; i < runs.size(); ++i) {
        EXPECT_TRUE(is_close(train_layers(world, sharded(runs[i], sharding)), expected[i], runs[i].tolerance))
            << runs[i].name << " on " << testing::PrintToString(sharding.hosts);
      }
    });
  }
}

TEST(ShardedParameters, ACheckpointResumesWithOrWithoutThemOnAnyRanks) {
  const ScratchDir folder;
  ShardedRun run{"resumed", {.shards = 4}};
  const NamedTensors expected = weights_on(1, [&](const Communicator& world) { return train_layers(world, run, 5); });
  run.options.checkpoints = {.folder = folder / "ck", .key = EncryptionKey{}};
  weights_on(2, [&](const Communicator& world) { return train_layers(world, run, 1); });
  for (int64_t epochs = 2; const Sharding& sharding : shardings) {
    run_hosts(sharding.hosts, [&](const Communicator& world) { train_layers(world, sharded(run, sharding), epochs); });
    ++epochs;
  }
  EXPECT_TRUE(
      is_close(weights_on(1, [&](const Communicator& world) { return train_layers(world, run, 5); }), expected, 0));
}

TEST(ShardedParameters, StartAsRankZerosAndAreSavedAndLoadedWhole) {
  const ScratchDir folder;
  const NamedTensors expected = copy_of(LayeredNet(Generator{7}).state());
  for (const Sharding& sharding : shardings) {
    run_hosts(sharding.hosts, [&](const Communicator& world) {
      const auto shard = [&](const nn::Module& net) {
        return DataParallel(world, net, Adam(net.parameters(), {}), sharded({}, sharding).options);
      };
      const Generator own(7 + world.rank());
      const LayeredNet net(world.rank() == 1 ? own : own.deferred()), loaded, restored;
      const std::string state = shard(net).serialize();
      EXPECT_TRUE(is_close(gathered_state(net), expected, 0));
      save_model(world, net, folder / "model");
      shard(loaded);
      load_model(world, loaded, folder / "model");
      EXPECT_TRUE(is_close(gathered_state(loaded), expected, 0));
      shard(restored).restore(state);
      with_weights(restored, [&] { EXPECT_TRUE(world.rank() != 2 || is_close(restored.state(), expected, 0)); });
      EXPECT_THAT(error_of([&] { net.first.weight.value()[0].fill(1); }), HasSubstr("first.weight is sharded"));
      EXPECT_THAT(error_of([&] { net.first.weight.value().values<float>(); }), HasSubstr("has no address"));
    });
  }
}

TEST(ShardedParameters, AreRefusedByNameOutsideAStepAndWithOptionsThatCannotWork) {
  run_hosts({0, 1, 0}, [](const Communicator& world) {
    const LayeredNet net;
    const auto refusal = [&](const DataParallelOptions& options) {
      return error_of([&] { DataParallel(world, net, Sgd(net.parameters(), {}), options); });
    };
    EXPECT_THAT(refusal({.shard_within_hosts = true}), HasSubstr("the same number of ranks on each"));
    EXPECT_THAT(refusal({.compression = {.dgc = DgcOptions{}}, .shard_parameters = true}), HasSubstr("cannot use DGC"));
    EXPECT_EQ(refusal({.shard_parameters = true}), "no error");
    EXPECT_THAT(error_of([&] {
                  net.first(Tensor::ones({1, 4}));
                }),
                AllOf(HasSubstr("first.weight is sharded"), HasSubstr("with_weights")));
    EXPECT_THAT(error_of([&] { DataParallel(world, net, Lamb(net.parameters(), {})); }),
                HasSubstr("needs whole tensors"));
  });
}

TEST(ShardedParameters, ARankThatUsesThemAloneBetweenStepsGetsAnErrorAtOnce) {
  for (const bool writes : {false, true}) {
    const auto train = [&](const Communicator& world) {
      const LayeredNet net;
      const DataParallel parallel(world, net, Sgd(net.parameters(), {}), {.shard_parameters = true});
      if (world.rank() == 0) writes ? net.first.weight.value().copy_from(Tensor::ones({})) : with_weights(net, [] {});
      parallel.open_step({}).commit();
    };
    EXPECT_THAT(error_of([&] { run_ranks(2, train); }), HasSubstr("the ranks disagree"));
  }
}

TEST(ShardedParameters, OnlyTheBlockInUseAndTheNextAreGathered) {
  constexpr int64_t layer_bytes = int64_t{256} * 256 * 4;
  run_hosts({0, 1}, [&](const Communicator& world) {
    Generator rng = Generator{1}.deferred();
    nn::Sequential net;
    std::vector<nn::Linear> layers;
    for (int i = 0; i < 16; ++i) net.append(layers.emplace_back(256, 256, rng));
    const DataParallel parallel(world, net, Sgd(net.parameters(), {}), {.shard_parameters = true});
    // Both ranks are threads of this process, so their blocks count together.
    const auto blocks_of_a_rank = [&](int64_t before) {
      barrier(world);
      const double blocks = static_cast<double>(memory_use(cpu).live_bytes - before) / (2 * layer_bytes);
      barrier(world);
      return std::lround(blocks);
    };
    for (const int expected : {1, 2}) {  // The first pass shows the order.
      blocks_of_a_rank(0);
      const int64_t before = memory_use(cpu).live_bytes;
      with_weights(net, [&] {
        Variable x = Tensor::ones({1, 256});
        for (int i = 0; i < 16; ++i) {
          x = layers[i](x);
          EXPECT_EQ(blocks_of_a_rank(before), i < 15 ? expected : 1);
        }
      });
      EXPECT_EQ(blocks_of_a_rank(before), 0);
    }
  });
}

TEST(ShardedParameters, RanksAtDifferentBatchNormsAreStillNamed) {
  const auto train = [](const Communicator& world) {
    Generator rng{1};
    const nn::Linear layer{4, 4, rng};
    const std::array norms{nn::BatchNorm{4}, nn::BatchNorm{4}};
    const nn::Sequential net{{"layer", layer}, {"left", norms[0]}, {"right", norms[1]}};
    const DataParallel parallel(world, net, Sgd(net.parameters(), {}), {.shard_parameters = true});
    train_epoch(parallel, DataLoader(world, toy_data(8), {8}).epoch(0), [&](const Batch& batch) {
      return toy_loss(world.rank() == 0 ? norms[0](layer(batch["x"])) : norms[1](batch["x"]), batch);
    });
  };
  EXPECT_THAT(error_of([&] { run_hosts({0, 1}, train); }), AllOf(HasSubstr("left.weight"), HasSubstr("right.weight")));
}

TEST(MemoryPlan, AModelThatCannotFitIsRefusedBeforeItAllocates) {
  const int64_t before = memory_use(cpu).live_bytes;
  Generator rng = Generator{1}.deferred();
  const nn::Linear layer{1 << 22, 1 << 22, rng};
  const std::string error = error_of([&] { DataParallel(Communicator::alone(), layer, Adam(layer.parameters(), {})); });
  EXPECT_THAT(error,
              AllOf(HasSubstr("does not fit"), HasSubstr("65536.0 GiB for weights"), HasSubstr("would not help")));
  EXPECT_EQ(memory_use(cpu).live_bytes, before);
}

TEST(MemoryPlan, FollowsTheFormulaAndNamesTheOptionsThatFit) {
  constexpr int64_t gib = 1 << 30;
  std::vector<ParameterFacts> layers;
  layers.reserve(64);
  for (int i = 0; i < 64; ++i) {
    layers.push_back({.name = "layers." + std::to_string(i / 2) + (i % 2 == 0 ? ".up" : ".down"),
                      .shape = {1 << 14, 1 << 13},
                      .optimizers = {"adam"},
                      .state_tensors = 2});
  }
  const auto need = [&](const DataParallelOptions& options, const Hardware& hardware) {
    return MemoryNeed::of(make_plan(options, layers, 8, 0, hardware)).total();
  };
  EXPECT_EQ(need({}, {}), (32 + 32 + 8) * gib);
  EXPECT_EQ(need({.shard_parameters = true}, {}), (16 + 4) * gib);
  EXPECT_EQ(need({.shard_parameters = true}, {.is_cpu = true}), (16 + 2) * gib);
  EXPECT_EQ(need({.shard_within_hosts = true}, {.hosts = 2}), (8 + 8 + 8 + 4) * gib);

  const auto refusal = [&](int64_t capacity, const DataParallelOptions& options = {}) {
    return memory_refusal(options, make_plan(options, layers, 8), capacity * gib);
  };
  EXPECT_EQ(refusal(72), "");
  EXPECT_THAT(refusal(40), AllOf(HasSubstr("over all ranks, with 20.0 GiB"), HasSubstr("add_lora), with 32.0 GiB")));
  EXPECT_THAT(refusal(10), AllOf(HasSubstr("with --shard-parameters, with 6.0 GiB"), HasSubstr("on 32 ranks")));
  EXPECT_THAT(refusal(80, {.activation_bytes = 20 * gib}), HasSubstr("activations that are 3 times smaller"));
  EXPECT_THAT(refusal(40, {.activation_bytes = 50 * gib}), HasSubstr("With smaller activations"));
}

}  // namespace
}  // namespace paddle_dp::test
