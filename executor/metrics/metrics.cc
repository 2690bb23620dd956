#include <paddle_dp/collectives.h>
#include <paddle_dp/metrics.h>
#include <paddle_dp/ops.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

Mean Mean::across(const Communicator& world) const {
  std::array totals{sum, count};
  all_reduce(world, Tensor::wrap<double>(totals));
  return {totals[0], totals[1]};
}

Mean accuracy(const Variable& scores, const Tensor& labels) {
  const Tensor chosen = argmax(scores);
  require(chosen.shape() == labels.shape(), "accuracy: the scores {} do not fit the labels {}", scores.shape(),
          labels.shape());
  return {sum(equal(chosen, labels.to(chosen.device()))).item(), static_cast<double>(labels.numel())};
}

void Accuracy::add(const Tensor& output, const Batch& batch) { correct_.add(accuracy(output, batch[label_field_])); }

Scores Accuracy::finish(const Communicator& world) {
  return {{"accuracy", std::exchange(correct_, {}).across(world).value()}};
}

}  // namespace paddle_dp
