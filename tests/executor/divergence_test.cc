#include <gmock/gmock.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Takes one step whose loss, on the last rank, has `extra` added.
StepResult step_with(const DataParallel& parallel, const Communicator& world, const ToyNet& net,
                     const std::function<Variable()>& extra = {}, int shards = 0) {
  Step step = parallel.open_step(DataLoader(world, toy_data(8), {.global_batch = 8, .shards = shards}).epoch(0)());
  for (const Batch& part : step.parts()) {
    const Variable loss = toy_loss(net(part), part).sum();
    step.backward({extra && world.rank() == world.size() - 1 ? loss + extra() : loss, part.size()});
  }
  return step.commit();
}

TEST(Divergence, AStepThatIsNotFiniteChangesNothingInAnyMode) {
  const std::vector<DataParallelOptions> modes{{},
                                               {.sharded_update = false},
                                               {.shards = 2},
                                               {.scaler = LossScaler({.initial_scale = 4})},
                                               {.compression = {bfloat16}},
                                               {.compression = {.dgc = DgcOptions{.fewest_elements = 1}}}};
  for (const DataParallelOptions& options : modes) {
    const auto train = [&](bool with_bad_steps) {
      return weights_on(2, [&](const Communicator& world) {
        const ToyNet net;
        DataParallelOptions own = options;
        if (own.compression.dgc) own.compression.dgc->ramp_steps = 0;
        const DataParallel parallel(world, net, Adam(net.parameters(), {.clipping = {.global_norm = 1}}), own);
        const std::vector<std::function<Variable()>> faults{
            [] { return Variable(Tensor::full({}, INFINITY)); },  // Only the loss.
            [&] { return sum(sqrt(net.hidden.bias * 0)); },       // Only a dense gradient.
            [&] { return sum(sqrt(net.words(Tensor::from<int64_t>({3})) * 0)); }};
        for (const auto& fault : faults) {
          if (with_bad_steps) {
            EXPECT_FALSE(step_with(parallel, world, net, fault, options.shards).applied);
          }
          EXPECT_TRUE(step_with(parallel, world, net, {}, options.shards).applied);
        }
        return net.state();
      });
    };
    EXPECT_TRUE(is_close(train(true), train(false), 1e-6)) << "mode " << &options - modes.data();
  }
}

TEST(Divergence, TheFifthInARowNamesTheStepTheRankAndTheParameter) {
  run_ranks(3, [](const Communicator& world) {
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()));
    const auto bad_step = [&] { step_with(parallel, world, net, [&] { return sum(sqrt(net.hidden.bias * 0)); }); };
    step_with(parallel, world, net);
    for (int i = 0; i < 4; ++i) bad_step();
    EXPECT_THAT(bad_step, testing::ThrowsMessage<Diverged>(AllOf(HasSubstr("steps 2 to 6 were not finite"),
                                                                 HasSubstr("It began on rank 2, where"),
                                                                 HasSubstr("that of hidden.bias"))));
  });
}

TEST(Divergence, ABadInputIsFoundBehindASynchronisedBatchNorm) {
  run_ranks(3, [](const Communicator& world) {
    const nn::BatchNorm norm(2);
    const DataParallel parallel(world, norm, Sgd(norm.parameters()));
    Step step = parallel.open_step(
        {{{{"x", Tensor::full({2, 2}, world.rank() == 1 ? NAN : 1)}}, Tensor::from<int64_t>({0, 1})}});
    for (const Batch& part : step.parts()) step.backward(Loss(norm(part["x"])));
    EXPECT_FALSE(step.commit().applied);
    EXPECT_EQ(sum(norm.running_var).item(), 2);
    EXPECT_THAT(error_of([&] { parallel.save_checkpoint(); }), HasSubstr("on rank 1, where the batch's field 'x'"));
  });
}

TEST(Divergence, ALoneBatchNormKeepsABadBatchOutOfItsStatistics) {
  const nn::BatchNorm norm(2);
  norm(Tensor::from<float>({NAN, 1, 2, 3}, {2, 2}));
  EXPECT_THAT(norm.running_mean.value().to_vector<float>(), testing::ElementsAre(0, testing::FloatEq(0.2)));
}

TEST(Divergence, TrainingCannotEndInStepsThatAreNotFinite) {
  const Communicator world = Communicator::alone();
  const ToyNet net;
  const auto poisoned = [](const Variable& logits, const Batch& batch) { return toy_loss(logits * NAN, batch); };
  const DataLoader data(world, toy_data(8), {.global_batch = 4});
  EXPECT_THROW(Trainer(world, net, Sgd(net.parameters()), {net, poisoned}).fit(data, {.steps = 1}), Diverged);
  EXPECT_THROW(train_epoch(DataParallel(world, net, Sgd(net.parameters())), data.epoch(0),
                           [&](const Batch& part) { return poisoned(net(part), part); }),
               Diverged);
  EXPECT_THROW(evaluate(world, net, {net, poisoned}, data.epoch(0)), Diverged);

  const DataParallel parallel(world, net, Sgd(net.parameters()));
  step_with(parallel, world, net);
  EXPECT_NO_THROW(parallel.check_final_loss(9));
  for (const double loss : {NAN, INFINITY, 30.0F}) EXPECT_THROW(parallel.check_final_loss(loss), Diverged);
}

TEST(Divergence, NonFiniteWeightsAreNotLoadedButAMaskIs) {
  const ToyNet net;
  NamedTensors weights = copy_of(net.state());
  weights["head.bias"] = Tensor::full({3}, 1e30);
  net.load_state(weights);
  for (const Tensor& bad : {Tensor::full({3}, NAN), Tensor::full({3}, 1e300, float64)}) {
    weights["head.bias"] = bad;
    EXPECT_THAT(error_of([&] { net.load_state(weights); }), HasSubstr("not finite: head.bias"));
  }
  struct Masked : nn::Module {
    Variable mask = add_buffer("mask", Tensor::full({2}, -INFINITY));
  } masked;
  EXPECT_NO_THROW(masked.load_state(copy_of(masked.state())));
  EXPECT_NO_THROW(DataParallel(Communicator::alone(), masked, Sgd({})).serialize());
}

TEST(Agreement, RanksThatDifferAreRefusedByName) {
  run_ranks(3, [](const Communicator& world) {
    const bool is_odd = world.rank() == 2;
    const ToyNet net;
    const auto refusal = [&](const Optimizer& optimizer, const DataParallelOptions& options = {},
                             const DataLoaderOptions& batches = {}, uint64_t data_seed = 1) {
      return error_of([&] {
        DataParallel(world, net, optimizer, options).steps(DataLoader(world, toy_data(9, data_seed), batches).epoch(0));
      });
    };
    const Sgd sgd(net.parameters());
    EXPECT_THAT(refusal(Sgd(net.parameters(), {is_odd ? 0.5 : 0.1})),
                HasSubstr("the learning rate is 0.1 on rank 0, but 0.5 on rank 2"));
    EXPECT_THAT(refusal(Adam(net.parameters(), {.beta2 = is_odd ? 0.9 : 0.99})), HasSubstr("the optimizer is adam("));
    EXPECT_THAT(refusal(sgd, {.sharded_update = is_odd}), HasSubstr("sharded_update is false on rank 0"));
    EXPECT_THAT(refusal(sgd, {}, {.seed = is_odd ? 1U : 0U}), HasSubstr("the data's seed is 0 on rank 0, but 1"));
    EXPECT_THAT(refusal(sgd, {}, {}, is_odd ? 2 : 1), HasSubstr("the dataset's fingerprint"));

    const DataParallel parallel(world, net, sgd);
    step_with(parallel, world, net);
    if (is_odd) sgd.set_learning_rate(0.25);
    EXPECT_THAT(error_of([&] { step_with(parallel, world, net); }), HasSubstr("but 0.25 on rank 2"));
  });
}

}  // namespace
}  // namespace paddle_dp::test
