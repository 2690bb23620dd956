// Gradients and weights that a step must not hold twice.
#include <gtest/gtest.h>
#include <paddle_dp/custom_op.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// Takes one step of plain descent, whose loss is `loss_of()`.
void descend(const Communicator& world, const Variable& weight, const std::function<Variable()>& loss_of) {
  const DataParallel parallel(world, nn::Module(), Sgd({weight}, {1}));
  Step step = parallel.open_step({Batch{.ids = arange(1) + world.rank()}});
  step.backward({loss_of(), 1});
  step.commit();
}

TEST(TiedWeight, ItsFirstUserWritesIntoTheBucketAndTheOthersAddThere) {
  run_ranks(2, [](const Communicator& world) {
    Generator rng{1};
    const Tensor start = rng.normal({5, 5});
    const Tensor ids = Tensor::from<int64_t>({3, 1, 3});
    const auto loss_with = [&](const Variable& table, const std::function<void()>& after_head) {
      const Variable hidden = tanh(linear(embedding(table, ids), table)) * table[0] * table[2];
      hidden.add_hook([=](Gradient&) { after_head(); });
      return sum(tanh(linear(hidden, table)));
    };
    const Variable alone = Variable::parameter(start.clone());
    loss_with(alone, [] {}).backward();

    const Variable table = Variable::parameter(start.clone());
    bool is_in_place = false;
    descend(world, table, [&] { return loss_with(table, [&] { is_in_place = static_cast<bool>(table.grad()); }); });
    EXPECT_TRUE(is_in_place);
    EXPECT_TRUE(is_close(table.value(), start - alone.grad(), 0));
  });
}

TEST(TiedWeight, AnOpMayGiveItsRoomToAnotherInputToo) {
  const Variable weight = Variable::parameter(Tensor::ones({2}));
  descend(Communicator::alone(), weight, [&] {
    const Variable early = weight * 3;
    const Variable late = weight * 5;
    const Variable total = record("add", weight.value() + early.value(), {weight, early}, [](Backward& back) {
      const Tensor room = back.room_for(0);
      room.copy_from(back.gradient().value());
      back.add(0, room);
      back.add(1, room);
    });
    return sum(late + total);
  });
  EXPECT_TRUE(is_close(weight.value(), Tensor::full({2}, 1 - (1 + 3 + 5)), 0));
}

TEST(ShardedUpdate, ABucketLargerThanTheCommonRoomIsGatheredInPieces) {
  run_ranks(3, [](const Communicator& world) {
    const Tensor slopes = arange(5'000'001).to(float32);
    const Variable weight = Variable::parameter(Tensor::zeros(slopes.shape()));
    descend(world, weight, [&] { return sum(weight * slopes); });
    EXPECT_LT(max(abs(weight.value() + slopes) / (slopes + 1)).item(), 1e-6);
  });
}

}  // namespace
}  // namespace paddle_dp::test
