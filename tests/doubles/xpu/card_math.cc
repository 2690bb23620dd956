// What a user of the example plug-in writes with the card's SDK.
#include "models/examples/xpu_kernels/card_math.h"

#include <algorithm>

#include "tests/doubles/simulated_card.h"

using paddle_dp::doubles::Submission;

namespace {

int64_t offset_in(const CardMatrix& matrix, int64_t row, int64_t column) {
  return matrix.transposed ? column * matrix.leading + row : row * matrix.leading + column;
}

}  // namespace

int card_add(void* stream, const float* a, const float* b, float* sum, int64_t count) {
  Submission submission(stream);
  a = submission.reach_array(a, count);
  b = submission.reach_array(b, count);
  sum = submission.reach_array(sum, count);
  submission.queue([=] { std::transform(a, a + count, b, sum, std::plus{}); });
  return 0;
}

int card_relu(void* stream, const float* input, float* output, int64_t count) {
  Submission submission(stream);
  input = submission.reach_array(input, count);
  output = submission.reach_array(output, count);
  submission.queue([=] { std::transform(input, input + count, output, [](float x) { return std::max(x, 0.F); }); });
  return 0;
}

int card_matmul(void* stream, CardMatrix left, CardMatrix right, const float* bias, float* output, int64_t m, int64_t n,
                int64_t k) {
  Submission submission(stream);
  left.first = submission.reach_array(left.first, offset_in(left, m - 1, k - 1) + 1);
  right.first = submission.reach_array(right.first, offset_in(right, k - 1, n - 1) + 1);
  if (bias != nullptr) bias = submission.reach_array(bias, n);
  output = submission.reach_array(output, m * n);
  submission.queue([=] {
    for (int64_t i = 0; i < m * n; ++i) {
      float sum = bias != nullptr ? bias[i % n] : 0;
      for (int64_t p = 0; p < k; ++p)
        sum += left.first[offset_in(left, i / n, p)] * right.first[offset_in(right, p, i % n)];
      output[i] = sum;
    }
  });
  return 0;
}
