#include "runtime/kernels/matmul.h"

#include <paddle_dp/random.h>

#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// Its numbers are whole, so that products are exact in any order.
Tensor whole_matrix(Generator& rng, int64_t rows, int64_t columns, bool transposed) {
  const Tensor stored = rng.uniform(transposed ? Shape{1, columns, rows} : Shape{1, rows, columns}, -4, 4);
  const Tensor whole = stored.to(int64).to(float32);
  return transposed ? whole.transpose(1, 2) : whole;
}

TEST(Matmul, APackedRightMatrixGivesThePlainProductsInEveryLayout) {
  Generator rng{1};
  for (int layout = 0; layout < 4; ++layout) {
    for (const int64_t rows : {1, 23}) {
      const Tensor right = whole_matrix(rng, 37, 96, layout % 2 == 1);
      const auto packed = std::make_shared<Tensor>();
      for (int use = 0; use < 2; ++use) {
        const Tensor left = whole_matrix(rng, rows, 37, layout >= 2);
        const Tensor actual = Tensor::empty({1, rows, 96});
        const Tensor expected = Tensor::empty_like(actual);
        launch(
            Matmul{.left = left, .right = right, .output = actual, .packed_right = packed, .starts_series = use == 0});
        launch(Matmul{.left = left, .right = right, .output = expected});
        EXPECT_TRUE(*packed);
        EXPECT_TRUE(is_close(actual, expected, 0)) << "layout " << layout << ", " << rows << " rows";
      }
    }
  }
}

TEST(Matmul, AFewRowsTimesATransposedMatrixGiveThePlainProducts) {
  Generator rng{2};
  const Tensor right = whole_matrix(rng, 64, 1031, true), bias = whole_matrix(rng, 1, 1031, false).reshape({1031});
  const Tensor left = whole_matrix(rng, 9, 64, false), expected = Tensor::empty({1, 9, 1031});
  launch(Matmul{left, right, bias, expected});
  for (int64_t rows = 1; rows <= 8; ++rows) {
    const Tensor actual = Tensor::empty({1, rows, 1031});
    launch(Matmul{left.slice(1, 0, rows), right, bias, actual});
    EXPECT_TRUE(is_close(actual, expected.slice(1, 0, rows), 0)) << rows << " rows";
  }
}

}  // namespace
}  // namespace paddle_dp::test
