// What is left in a checkpoint folder when training blows up.
#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class BlowUp : public testing::Test {
 protected:
  // Returns the last rank's error. The weights grow by the factor `growth` after each step from the tenth on.
  std::string fit(int64_t steps, double growth, std::optional<DType> autocast = {}) {
    std::string error;
    run_ranks(2, [&](const Communicator& world) {
      const ToyNet net;
      const Callback grow{.after_step = [&](const Trainer& trainer, const StepResult&) {
        if (trainer.parallel().steps_taken() >= 10)
          net.head.weight.value().copy_from((net.head.weight * growth).value());
      }};
      DataParallelOptions options{.checkpoints = {.folder = dir.path(), .every = 1, .keep = 1}};
      if (autocast) options.scaler = LossScaler({.initial_scale = 256});
      const std::string own = error_of([&] {
        const Trainer trainer(world, net, Sgd(net.parameters(), {0.01}), {net, toy_loss}, {autocast, options, {grow}});
        trainer.fit(DataLoader(world, toy_data(400), {.global_batch = 16}), {.epochs = 99, .steps = steps});
      });
      if (world.rank() == 1) error = own;
    });
    return error;
  }

  void expect_nothing_non_finite() const {
    for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator(dir.path())) {
      if (path.extension() != ".safetensors") continue;
      for (const auto& [name, tensor] : load_safetensors(path).tensors)
        EXPECT_TRUE(std::isfinite(sum(tensor.to(float64)).item())) << path << ' ' << name;
    }
  }

  ScratchDir dir;
};

TEST_F(BlowUp, ACheckpointFromBeforeItStaysHoweverLongTheWeightsAreFinite) {
  for (const std::optional<DType> autocast : {std::optional<DType>{}, std::optional(float16)}) {
    std::filesystem::remove_all(dir.path());
    EXPECT_THAT(fit(200, -100, autocast),
                AllOf(HasSubstr("training has diverged"), HasSubstr("The checkpoint of step 9 in")));
    expect_nothing_non_finite();
    const Safetensors newest = load_checkpoint_weights(Communicator::alone(), dir.path()).value();
    EXPECT_TRUE(is_close(newest.tensors, load_safetensors(dir / "step-000000009/model-00000.safetensors").tensors, 0));
    EXPECT_EQ(fit(20, 1, autocast), "no error");
  }
}

TEST_F(BlowUp, WeightsThatAreNotFiniteAreNeverWritten) {
  EXPECT_THAT(fit(10, INFINITY), HasSubstr("after step 10, head.weight is not finite. The checkpoint of step 9"));
  expect_nothing_non_finite();
}

TEST_F(BlowUp, AStoredCheckpointThatIsNotFiniteIsPassedOver) {
  ASSERT_EQ(fit(4, 1), "no error");
  {
    const ToyNet net;  // To this run the NaN is a mask, so it saves it.
    net.head.bias.set_requires_grad(false);
    net.head.bias.value().fill(NAN);
    const DataParallel parallel(Communicator::alone(), net, Sgd(net.parameters()), {.checkpoints = {dir / "other"}});
    parallel.save_checkpoint();
  }
  std::filesystem::rename(dir / "other/step-000000000", dir / "step-000000005");
  EXPECT_EQ(fit(6, 1), "no error");
  EXPECT_THAT(names_in(dir.path()), testing::Contains("step-000000005.damaged"));
}

}  // namespace
}  // namespace paddle_dp::test
