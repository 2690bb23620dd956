#include "runtime/kernels/samples/samples.h"

#include <gmock/gmock.h>

#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

TEST(Samples, EveryPrimitiveHasOneThatRunsOnTheCpu) {
  std::vector<std::string_view> lacking = kernel_names(DeviceKind::cpu);
  for (const samples::Sample& sample : samples::all_samples()) {
    if (std::erase(lacking, sample.primitive) > 0) {
      EXPECT_THAT(sample.run(cpu), testing::Not(testing::IsEmpty()));
    }
  }
  EXPECT_THAT(lacking, testing::IsEmpty()) << "add samples in runtime/kernels/samples";
}

TEST(Samples, EveryPrimitiveCanBeRecorded) {
  for (const samples::Sample& sample : samples::all_samples()) {
    EXPECT_TRUE(sample.lists_numbers || sample.primitive == "fused_map")
        << sample.primitive;  // Only replays make that.
  }
}

TEST(Samples, DifferencesAreFound) {
  const Tensor expected = Tensor::from<float>({1, NAN, 100});
  EXPECT_EQ(samples::difference_of(Tensor::from<float>({1.5, NAN, 100}), expected, 0.01), "");
  EXPECT_EQ(samples::difference_of(Tensor::from<float>({3, NAN, 100}), expected, 0.01), "element 0 is 3, not 1");
  EXPECT_EQ(samples::difference_of(Tensor::from<float>({1, 0, 100}), expected, 0.01), "element 1 is 0, not nan");
}

TEST(RunOnHost, KeepsStridesOverlapsAndTheElementsInBetween) {
  const Tensor table = Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor column = table.slice(1, 1, 1);
  const Tensor corner = table.slice(0, 1, 1).slice(1, 2, 1).broadcast_to({2, 1});
  run_on_host(Map<fn::Add>{{}, {column, corner}, column}, Stream::compute(cpu));
  EXPECT_THAT(table.to_vector<float>(), testing::ElementsAre(1, 8, 3, 4, 11, 6));
}

}  // namespace
}  // namespace paddle_dp
