// The real cuDNN, told about a card that is not there, must find engines for our graphs and compile their kernels.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "runtime/cuda/cudnn/attention_plan.h"
#include "runtime/cuda/cudnn/convolution_plan.h"

namespace paddle_dp::cuda::cudnn {
namespace {

class RealCudnn : public testing::Test {
 protected:
  void SetUp() override {
    if (cudnnGetVersion() < 91501) GTEST_SKIP() << "cuDNN is older than 9.15.1";
  }
};

// An A100 or an H100.
Target described_card(int architecture) {
  const std::string json = fmt::format(
      R"({{"deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {}, "deviceName": "none",
      "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "totalGlobalMem": 85000000000, "l2CacheSize": 41943040,
      "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "warpSize": 32, "regsPerBlock": 65536,
      "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
      "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "isTccDriver": 0, "supportCoopLaunch": 1,
      "smClockRateKHz": 1410000, "memClockRateKHz": 1593000}})",
      architecture * 10, architecture == 80 ? 108 : 132, architecture == 80 ? 166912 : 232448);
  // The attribute and the descriptor by their numbers, which headers before 9.8 lack.
  return {nullptr,
          Descriptor(static_cast<cudnnBackendDescriptorType_t>(38))
              .set_all(static_cast<cudnnBackendAttributeName_t>(2702), CUDNN_TYPE_CHAR, json.size() + 1, json.c_str())
              .finalize()};
}

Attention attention_on(const Shape& query, int64_t key_heads, const AttentionPattern& pattern, int64_t sequences = 0) {
  const Tensor projected = empty_by_token(query.with(1, query[1] + 2 * key_heads), bfloat16, cpu);
  const Tensor starts = sequences > 0 ? Tensor::empty({sequences + 1}, int32) : Tensor();
  return {pattern,
          {starts, starts, query[2]},
          projected.slice(1, 0, query[1]),
          projected.slice(1, query[1], key_heads),
          projected.slice(1, query[1] + key_heads, key_heads),
          empty_by_token(query, bfloat16, cpu),
          Tensor::empty({std::max(sequences, query[0]), query[1], query[2]})};
}

void expect_fused(int architecture, const Attention& op) {
  for (const bool of_gradient : {false, true}) {
    const Plan plan = plan_attention(described_card(architecture), architecture, AttentionProblem(op, of_gradient));
    EXPECT_TRUE(plan.has_engine()) << plan.refusal();
    // Forward stores no scores. Backward stores their gradients in 16 bits, and those of the grouped heads.
    const int64_t scores = op.log_sums.numel() * op.key.size(2);
    EXPECT_LE(plan.workspace_bytes(), of_gradient ? 3 * scores : scores / 100);
  }
}

TEST_F(RealCudnn, CompilesFusedKernelsForGpt2) {
  for (const int architecture : {80, 90})
    expect_fused(architecture, attention_on({16, 12, 1024, 64}, 12, {0.125F, true}));
}

TEST_F(RealCudnn, CompilesFusedKernelsForPackedSequencesWithGroupedHeadsInAWindow) {
  expect_fused(90, attention_on({1, 9, 512, 64}, 3, {0.125F, true, 100}, 8));
}

TEST_F(RealCudnn, HasADeterministicEngineForEachKindOfConvolutionInResNet50) {
  const std::vector<std::pair<ConvolutionGeometry, std::array<Shape, 3>>> layers{
      {{{2, 2}, {3, 3}}, {Shape{128, 3, 224, 224}, {64, 3, 7, 7}, {128, 64, 112, 112}}},
      {{{1, 1}, {1, 1}}, {Shape{128, 64, 56, 56}, {64, 64, 3, 3}, {128, 64, 56, 56}}},
      {{{2, 2}, {1, 1}}, {Shape{128, 128, 56, 56}, {128, 128, 3, 3}, {128, 128, 28, 28}}},
      {{}, {Shape{128, 1024, 14, 14}, {256, 1024, 1, 1}, {128, 256, 14, 14}}},
      {{{2, 2}}, {Shape{128, 1024, 14, 14}, {2048, 1024, 1, 1}, {128, 2048, 7, 7}}}};
  for (const int architecture : {80, 90}) {
    const Target card = described_card(architecture);
    for (const auto& [dtype, tf32] :
         {std::pair(bfloat16, false), {float16, false}, {float32, false}, {float32, true}}) {
      for (const auto& [geometry, shapes] : layers) {
        for (const ConvolutionSlot written : {images_in, filter, images_out}) {
          const ConvolutionProblem problem{written, dtype, tf32, geometry, shapes};
          const Plan plan = plan_convolution(card, problem);
          EXPECT_TRUE(plan.has_engine()) << plan.refusal() << testing::PrintToString(problem.key());
        }
      }
    }
  }
}

TEST_F(RealCudnn, AGraphThatItRejectsIsARefusalAndNoError) {
  const Shape images{2, 8, 6, 6};
  const Plan plan =
      plan_convolution(described_card(90), {images_out, float16, false, {}, {images, {8, 8, 3, 3}, images}});
  EXPECT_FALSE(plan.has_engine());
  EXPECT_THAT(plan.refusal(), testing::HasSubstr("CUDNN_STATUS_BAD_PARAM"));
}

}  // namespace
}  // namespace paddle_dp::cuda::cudnn
