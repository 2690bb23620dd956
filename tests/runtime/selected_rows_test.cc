#include <gmock/gmock.h>
#include <paddle_dp/random.h>
#include <paddle_dp/selected_rows.h>

#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

TEST(SelectedRows, MergingMatchesAPlainMap) {
  Generator rng{1};
  for (const int64_t height : {int64_t{1}, int64_t{7}, int64_t{5000}, int64_t{1} << 40}) {
    for (const int64_t length : {0, 1, 300}) {
      std::vector<int64_t> rows(length);
      for (int64_t& row : rows) row = rng.below(height);
      const Tensor value = rng.normal({length});
      std::map<int64_t, float> expected;
      for (int64_t i = 0; i < length; ++i) expected[rows[i]] += value.values<float>()[i];

      const SelectedRows merged = merge_rows({Tensor::from(rows), value, height});
      ASSERT_EQ(merged.rows.numel(), expected.size());
      int64_t i = 0;
      for (const auto& [row, sum] : expected) {
        EXPECT_EQ(merged.rows.values<int64_t>()[i], row);
        EXPECT_EQ(merged.value.values<float>()[i++], sum);
      }
    }
  }
}

TEST(SelectedRows, HalfTypesAreSummedInFloat32) {
  const SelectedRows sparse{Tensor::from<int64_t>({1, 1, 1}), Tensor::from<float>({2048, 1, 1}).to(float16), 3};
  EXPECT_THAT(to_dense(sparse).to_vector<float>(), testing::ElementsAre(0, 2050, 0));
}

TEST(SelectedRows, ARowOutsideTheTableIsNamed) {
  EXPECT_EQ(error_of([] {
              merge_rows({Tensor::from<int64_t>({9}), Tensor::zeros({1, 2}), 4});
            }),
            "the index 9 is outside a table of 4 rows");
}

}  // namespace
}  // namespace paddle_dp::test
