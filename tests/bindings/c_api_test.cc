// What is particular to C. The Python package's tests make every call through this interface, on several ranks.
#include <array>
#include <complex>
#include <span>

#include <gmock/gmock.h>
#include <paddle_dp/c_api.h>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CApi : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(paddle_dp_from_environment(nullptr, &world), PADDLE_DP_OK); }
  void TearDown() override { paddle_dp_free(world); }

  DLTensor vector_of(void* data, DLDataType dtype) { return {data, {kDLCPU, 0}, 1, dtype, &length}; }
  static std::string refusal(int status) {
    return status == PADDLE_DP_INVALID_ARGUMENT ? paddle_dp_error_message() : "";
  }

  PaddleDpCommunicator* world = nullptr;
  int64_t length = 3;
};

TEST_F(CApi, TurnsBadArgumentsIntoAStatusAndAMessage) {
  std::array<std::complex<float>, 3> values{};
  DLTensor tensor = vector_of(values.data(), {kDLComplex, 64, 1});
  EXPECT_THAT(refusal(paddle_dp_barrier(nullptr, nullptr)), HasSubstr("the communicator is null"));
  EXPECT_THAT(refusal(paddle_dp_all_reduce(world, nullptr, 0, nullptr)), HasSubstr("a tensor is null"));
  EXPECT_THAT(refusal(paddle_dp_all_reduce(world, &tensor, 99, nullptr)), HasSubstr("99 is no PaddleDpOp"));
  EXPECT_THAT(refusal(paddle_dp_all_reduce(world, &tensor, PADDLE_DP_MAX, nullptr)), HasSubstr("only a sum or a mean"));
  EXPECT_THAT(refusal(paddle_dp_broadcast(world, &tensor, 1, nullptr)), HasSubstr("the root is 1"));
  tensor.byte_offset = 1;
  EXPECT_THAT(refusal(paddle_dp_broadcast(world, &tensor, 0, nullptr)), HasSubstr("not aligned"));
  tensor = vector_of(nullptr, {kDLFloat, 32, 1});
  EXPECT_THAT(refusal(paddle_dp_broadcast(world, &tensor, 0, nullptr)), HasSubstr("has no memory"));
  tensor = vector_of(values.data(), {kDLFloat, 128, 1});
  EXPECT_THAT(refusal(paddle_dp_broadcast(world, &tensor, 0, nullptr)), HasSubstr("128 bits"));
  EXPECT_EQ(paddle_dp_barrier(world, nullptr), PADDLE_DP_OK);
}

TEST_F(CApi, GivesAFailureToTheWaiterAndToTheCallback) {
  ASSERT_EQ(paddle_dp_abort(world, "enough"), PADDLE_DP_OK);
  PaddleDpWork* work = nullptr;
  ASSERT_EQ(paddle_dp_barrier(world, &work), PADDLE_DP_OK);
  EXPECT_EQ(paddle_dp_wait(work), PADDLE_DP_COMMUNICATION_ERROR);
  EXPECT_THAT(paddle_dp_error_message(), HasSubstr("rank 0 has given up: enough"));
  EXPECT_EQ(paddle_dp_error_peer(), 0);
  int seen = -1;
  paddle_dp_then(
      work, [](void* place, int status) { *static_cast<int*>(place) = status; }, &seen);
  EXPECT_EQ(seen, PADDLE_DP_COMMUNICATION_ERROR);
  paddle_dp_work_free(work);
}

TEST_F(CApi, HandsOverSparseResults) {
  std::array<int64_t, 3> rows{7, 2, 7};
  std::array<double, 3> values{1, 2, 4};
  const DLTensor own_rows = vector_of(rows.data(), {kDLInt, 64, 1});
  const DLTensor own_values = vector_of(values.data(), {kDLFloat, 64, 1});
  DLManagedTensor* merged = nullptr;
  DLManagedTensor* sums = nullptr;
  ASSERT_EQ(paddle_dp_sparse_all_reduce(world, &own_rows, &own_values, 9, PADDLE_DP_SUM, &merged, &sums), PADDLE_DP_OK);
  EXPECT_THAT(std::span(static_cast<int64_t*>(merged->dl_tensor.data), merged->dl_tensor.shape[0]), ElementsAre(2, 7));
  EXPECT_THAT(std::span(static_cast<double*>(sums->dl_tensor.data), sums->dl_tensor.shape[0]), ElementsAre(2, 5));
  merged->deleter(merged);
  sums->deleter(sums);
}

TEST_F(CApi, ReadsOnlyTheOptionsThatAnOlderProgramHas) {
  PaddleDpOptions options{.struct_size = offsetof(PaddleDpOptions, timeout), .timeout = -1};
  PaddleDpCommunicator* other = nullptr;
  EXPECT_EQ(paddle_dp_from_environment(&options, &other), PADDLE_DP_OK);
  paddle_dp_free(other);
  options.struct_size = sizeof options;
  EXPECT_THAT(refusal(paddle_dp_from_environment(&options, &other)), HasSubstr("timeout must be above 0"));
  EXPECT_EQ(other, nullptr);
}

// A program that was linked against an earlier version needs each of these, with these layouts.
TEST(CAbi, HasWhatItsFirstVersionHad) {
  const std::string symbols =
      test::run({"nm", "--dynamic", "--defined-only", test::built("lib/libpaddle_dp_c.so.1")}).output;
  for (const char* name :
       {"abort",          "all_gather",    "all_reduce", "all_to_all", "allocate",          "barrier",
        "broadcast",      "error_message", "error_peer", "free",       "from_environment",  "from_mpi",
        "from_store",     "gather",        "info",       "on_device",  "receive",           "reduce",
        "reduce_scatter", "scatter",       "send",       "set_stream", "sparse_all_reduce", "sparse_broadcast",
        "split",          "then",          "wait",       "wait_for",   "work_free",         "work_source"}) {
    EXPECT_THAT(symbols, HasSubstr(std::string(" T paddle_dp_") + name + "@@PADDLE_DP_1\n"));
  }
  EXPECT_THAT(symbols, testing::Not(HasSubstr(" _Z")));
  EXPECT_EQ(offsetof(PaddleDpOptions, context), 40);
  EXPECT_EQ(sizeof(PaddleDpStore), 24);
  EXPECT_EQ(sizeof(PaddleDpInfo), 24);
}

}  // namespace
}  // namespace paddle_dp
