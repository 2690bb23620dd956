// How calls are routed by device. The card is host memory under another name, so no kernel runs on it.
#include <gmock/gmock.h>

#include "collectives/core/card_backend.h"
#include "runtime/core/device_driver.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"

namespace paddle_dp {
namespace {

using testing::ElementsAre;

constexpr Device pretend_card{DeviceKind::xpu, 0};

// Enqueues nothing, and notes what it is asked for.
class RecordingBackend final : public CardBackend {
 public:
  static inline thread_local std::vector<std::string> asked;

  std::string name() const override { return "recorder"; }
  void begin(const Fingerprint& call) override { asked.push_back(name_of(call)); }
  Event end() override { return {}; }
  void watch(const Fingerprint& call, const Event& /*done*/) override { asked.push_back("watch " + name_of(call)); }
  void barrier() override { asked.emplace_back("barrier"); }
  void broadcast(std::byte* /*data*/, int64_t bytes, int /*root*/) override { note(bytes); }
  void all_reduce(std::byte* /*data*/, int64_t bytes, Reduction /*reduction*/) override { note(bytes); }
  void reduce_scatter(const std::byte* /*whole*/, Slices slices, std::byte* /*part*/,
                      Reduction /*reduction*/) override {
    note(total_bytes(slices));
  }
  void all_gather(const std::byte* /*part*/, std::byte* /*whole*/, Slices slices) override {
    note(total_bytes(slices));
  }
  void all_to_all(const std::byte* /*input*/, Slices sent, std::byte* /*output*/, Slices /*received*/) override {
    note(total_bytes(sent));
  }

 private:
  static void note(int64_t bytes) { asked.push_back(std::to_string(bytes) + " bytes"); }
};

class Cards : public testing::Test {
 protected:
  void SetUp() override { register_driver(pretend_card.kind, driver_of(DeviceKind::cpu)); }
  void TearDown() override { register_card_backend(pretend_card.kind, {}); }
};

TEST_F(Cards, WithoutABackEndAreStagedThroughTheHost) {
  const auto body = [](const Communicator& world) {
    const Tensor values = Tensor::full({2}, world.rank() + 1).to(pretend_card);
    start_all_reduce(world, values).wait();
    const Tensor gathered = all_gather(world, values);
    EXPECT_EQ(gathered.device(), pretend_card);
    EXPECT_THAT(gathered.to(cpu).to_vector<float>(), ElementsAre(3, 3, 3, 3));
  };
  test::run_ranks(2, body, {.device = pretend_card});
}

TEST_F(Cards, ARegisteredBackEndGetsTheirCallsAndTheHostStillCompares) {
  register_card_backend(pretend_card.kind, [](const CardSetup& setup) {
    std::byte id{static_cast<uint8_t>(7 + setup.monitor.topology().rank)};
    setup.broadcast({&id, 1});
    EXPECT_EQ(id, std::byte{7});
    return std::make_unique<RecordingBackend>();
  });
  const auto body = [](const Communicator& world) {
    EXPECT_EQ(world.backend(), "recorder");
    const Tensor on_host = Tensor::full({1}, 1);
    all_reduce(world, on_host);
    EXPECT_EQ(on_host.item(), 2);
    all_reduce(world, Tensor::empty({5}, float32, pretend_card));
    EXPECT_THAT(RecordingBackend::asked, ElementsAre("all_reduce #3", "20 bytes", "watch all_reduce #3"));
    EXPECT_THAT(test::error_of([&] { broadcast(world, Tensor::empty({1 + world.rank()}, float32, pretend_card)); }),
                testing::HasSubstr("the ranks disagree"));
  };
  test::run_ranks(2, body, {.device = pretend_card});
}

}  // namespace
}  // namespace paddle_dp
