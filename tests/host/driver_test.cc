// A host whose card driver is installed, but does not work.

#include "runtime/base/cards.h"
#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

struct Vendor {
  DeviceKind kind;
  const char* soname;
  const char* first_call;
  const char* failure;
  const char* no_device;
};

class BrokenDriver : public testing::TestWithParam<Vendor> {
 protected:
  void install_double() const {
    std::filesystem::create_symlink(built("tests/lib/libcard_finders.so"), folder / GetParam().soname);
  }

  // The program alone, and under the launcher.
  std::vector<Outcome> choose_device(const std::string& start_error, const Words& variables = {}) const {
    const Words env = Words{"env", "-u", "CUDA_VISIBLE_DEVICES", "-u", "XPU_VISIBLE_DEVICES"} + variables;
    const RunOptions options{{{"LD_LIBRARY_PATH", folder.path()}, {"CARD_FINDER_START_ERROR", start_error}}};
    return {run(env + probe, options), run(env + launch_command("--log_dir ''", probe), options)};
  }

  const ScratchDir folder;
  const Words probe{built("tests/bin/host_probe"), "device"};
};

TEST_P(BrokenDriver, IsAnErrorThatSaysHowToUseTheCpu) {
  install_double();
  const std::string cause = std::string(GetParam().first_call) + " failed with error " + GetParam().failure;
  EXPECT_THAT(choose_device(GetParam().failure),
              testing::Each(Ended(1, AllOf(HasSubstr(cause), HasSubstr("To train on the CPU")))));
}

TEST_P(BrokenDriver, SoIsOneThatCannotBeLoaded) {
  folder.write(GetParam().soname, "");
  EXPECT_THAT(choose_device("0"), testing::Each(Ended(1, HasSubstr("cannot be loaded"))));
}

// A real driver of the other vendor would be taken instead, so its cards are hidden.
TEST_P(BrokenDriver, DoesNotMatterWhereNoCardIsWantedOrPresent) {
  install_double();
  const auto on_cpu = testing::Each(Ended(0, testing::ContainsRegex("cpu\n?$")));
  const std::string other =
      visible_cards_variable(GetParam().kind == DeviceKind::gpu ? DeviceKind::xpu : DeviceKind::gpu);
  EXPECT_THAT(choose_device(GetParam().no_device, {other + "="}), on_cpu);
  EXPECT_THAT(choose_device(GetParam().failure, {"CUDA_VISIBLE_DEVICES=", "XPU_VISIBLE_DEVICES=-1"}), on_cpu);
  EXPECT_THAT(run(launch_command("--log_dir '' --devices cpu", probe),
                  {{{"LD_LIBRARY_PATH", folder.path()}, {"CARD_FINDER_START_ERROR", GetParam().failure}}}),
              Ended(0, HasSubstr("] cpu")));
}

INSTANTIATE_TEST_SUITE_P(Of, BrokenDriver,
                         testing::Values(Vendor{DeviceKind::gpu, "libcuda.so.1", "cuInit", "803", "100"},
                                         Vendor{DeviceKind::xpu, "libxpurt.so", "xpu_device_count", "-702", "-703"}),
                         [](const auto& test) { return test.param.kind == DeviceKind::gpu ? "Gpus" : "Xpus"; });

}  // namespace
}  // namespace paddle_dp::test
