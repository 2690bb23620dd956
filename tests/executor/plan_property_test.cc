// Random mixes of strategies, reducers, splits, optimizers and rank counts, against one process without an executor.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

// Its layers are wide enough for several ranks to have a slice of each.
struct MixedNet : nn::Module {
  Generator rng{3};
  nn::Embedding words = add_module("words", nn::Embedding{20, 70, rng, {.deviation = 0.1}});
  nn::Linear hidden = add_module("hidden", nn::Linear{4, 70, rng});
  nn::Linear head = add_module("head", nn::Linear{70, 3, rng});

  // The second term ignores the samples of one class, so its count differs from part to part.
  std::vector<LossTerm> terms(const Batch& part) const {
    const Variable logits = head(tanh(hidden(part["x"]) + sum(words(part["words"]), {1})));
    return {{"all", Loss(softplus(logits))},
            {"some", nn::cross_entropy(logits, part["labels"], {.ignored_label = 0}), 0.7}};
  }
};

// An update that is linear in the gradient, so that 16-bit sums and DGC without sparsity stay close to the plain one.
UpdateRule own_sgd() {
  const auto apply = [](const ParameterUpdate& update) {
    update.weight.copy_from((update.weight - update.gradient * update.learning_rate).value());
    update.state[0].copy_from((update.state[0] + abs(update.gradient)).value());
  };
  return {.name = "own", .state = {"travelled"}, .apply = apply, .moves_without_gradient = false};
}

struct Mix {
  explicit Mix(uint64_t seed) {
    Generator rng{seed};
    const auto one_in = [&](int64_t count) { return rng.below(count) == 0; };
    options.bucket_bytes = 1 + rng.below(2000);
    options.compare_every = 1;
    if (one_in(2)) options.shards = 1 + static_cast<int>(rng.below(9));
    if (one_in(2)) options.sharded_update = !one_in(3);
    if (one_in(3)) options.scaler = LossScaler({.initial_scale = 256});
    if (one_in(5)) options.compression.dtype = one_in(2) ? bfloat16 : float16;
    if (options.shards == 0 && one_in(4)) options.compression.dgc = DgcOptions{rng.below(3), 0, {0}, 200};
    if (options.compression.dtype == float16) options.scaler = LossScaler({.initial_scale = 256});
    const bool is_lossy = options.compression.dtype || options.compression.dgc;
    for (int64_t& rule : rules) rule = rng.below(is_lossy ? 2 : 8);
    clip = !options.compression.dgc && one_in(2) ? 0.2 : 0;
    for (int& count : ranks) count = 1 + static_cast<int>(rng.below(5));
    accumulate = 1 + rng.below(2);
    has_terms = one_in(2), reads_gradients = one_in(4), is_on_hosts = one_in(6), is_lazy = one_in(2);
  }

  Optimizer optimizer(int64_t rule, const std::vector<Variable>& parameters) const {
    const Clipping clipping{clip};
    switch (rule) {
      case 0:
        return Sgd(parameters, {0.2, 0, clipping});
      case 1:
        return {parameters, own_sgd(), {0.2, 0, clipping}};
      case 2:
        return Momentum(parameters, {0.1, 0.9, true, 0.01, clipping, is_lazy});
      case 3:
        return AdamW(parameters, {.learning_rate = 0.01, .epsilon = 1e-3, .clipping = clipping, .lazy = is_lazy});
      case 4:
        return RmsProp(parameters, {.epsilon = 1e-2, .momentum = 0.5, .clipping = clipping, .lazy = is_lazy});
      case 5:
        return Lamb(parameters, {.learning_rate = 0.02, .epsilon = 1e-3, .clipping = clipping});
      case 6:
        return Lars(parameters, {.trust = 0.02, .weight_decay = 0.01, .clipping = clipping});
      default:
        if (parameters[0].rank() == 1) return Adagrad(parameters, {.epsilon = 1e-2, .clipping = clipping});
        return Muon(parameters, {.learning_rate = 0.002, .iterations = 2, .clipping = clipping});
    }
  }

  std::vector<Optimizer> optimizers(const MixedNet& net) const {
    return {optimizer(rules[0], {net.words.weight}), optimizer(rules[1], {net.hidden.weight, net.head.weight}),
            optimizer(rules[2], {net.hidden.bias, net.head.bias})};
  }

  static DataLoader data(const Communicator& world, int64_t parts) {
    return {world, toy_data(37), {.global_batch = 11, .accumulate = parts}};
  }

  NamedTensors train_plainly() const {
    const MixedNet net;
    const std::vector<Optimizer> all = optimizers(net);
    for (const int epoch : {0, 1}) {
      const BatchSource source = data(Communicator::alone(), 1).epoch(epoch);
      for (std::vector<Batch> batch; !(batch = source()).empty();) {
        const std::vector<LossTerm> terms = net.terms(batch[0]);
        (has_terms ? terms[0].loss.mean() + terms[1].loss.mean() * terms[1].weight : terms[0].loss.mean()).backward();
        double squares = 0;
        for (const Variable& parameter : net.parameters()) squares += sum(parameter.grad() * parameter.grad()).item();
        for (const Optimizer& each : all) {
          each.set_clipping({});
          each.step({.gradient_scale = clip > 0 ? std::min(1.0, clip / (std::sqrt(squares) + 1e-6)) : 1});
          each.zero_grad();
        }
      }
    }
    return net.state();
  }

  NamedTensors train_one_epoch(const Communicator& world, const std::filesystem::path& folder) const {
    const MixedNet net;
    DataParallelOptions saving = options;
    saving.checkpoints.folder = is_on_hosts ? folder / std::to_string(world.rank() % 2) : folder;
    const DataParallel parallel(world, net, optimizers(net), saving);
    for (Step& step : parallel.steps(data(world, accumulate).epoch(parallel.position().epoch))) {
      for (const Batch& part : step.parts())
        has_terms ? step.backward(net.terms(part)) : step.backward(net.terms(part)[0].loss);
      if (reads_gradients) step.reduce_gradients();
      EXPECT_TRUE(step.commit().applied);
    }
    parallel.save_checkpoint();
    return net.state();
  }

  // The second epoch resumes from the first one's checkpoint. Between hosts, the sums overlap backward.
  NamedTensors train_on(const std::array<int, 2>& counts) const {
    const ScratchDir folder;
    std::vector<NamedTensors> of_rank;
    for (const int count : counts) {
      of_rank.assign(count, {});
      const auto train = [&](const Communicator& world) {
        of_rank[world.rank()] = train_one_epoch(world, folder.path());
      };
      std::vector<int> hosts(count, 1);
      hosts[0] = 0;
      is_on_hosts&& count > 1
          ? run_ranks_on(hosts, train, [](int) { return JobContext{.engine = open_gloo("127.0.0.1")}; })
          : run_ranks(count, train);
    }
    for (const NamedTensors& weights : of_rank) EXPECT_TRUE(is_close(weights, of_rank[0], 0));
    return of_rank[0];
  }

  DataParallelOptions options;
  std::array<int64_t, 3> rules{};  // For the table, the matrices and the biases.
  std::array<int, 2> ranks{};
  double clip = 0;
  int64_t accumulate = 1;
  bool has_terms = false, reads_gradients = false, is_on_hosts = false, is_lazy = false;
};

TEST(AnyPlan, GivesTheAnswerOfOnePlainProcessAndIfReproducibleOneRanksBits) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    const Mix mix(seed);
    SCOPED_TRACE(fmt::format("seed {}: {} groups on {} ranks, with the rules {}", seed, mix.options.shards,
                             fmt::join(mix.ranks, " and "), fmt::join(mix.rules, ", ")));
    const NamedTensors weights = mix.train_on(mix.ranks);
    EXPECT_FALSE(is_close(weights, MixedNet().state(), 5e-3));
    EXPECT_TRUE(is_close(weights, mix.train_plainly(), mix.options.compression.dtype ? 2e-3 : 2e-5));
    if (mix.options.shards == 0) continue;
    EXPECT_TRUE(is_close(weights, mix.train_on({1, 1}), 0));
  }
}

}  // namespace
}  // namespace paddle_dp::test
