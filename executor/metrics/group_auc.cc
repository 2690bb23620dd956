#include <cmath>

#include <paddle_dp/click_metrics.h>

#include "executor/table/routing.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

void GroupAuc::add(const Tensor& output, const Batch& batch) {
  const std::vector<float> logits = output.to_vector<float>();
  const std::vector<float> labels = batch[label_field_].to_vector<float>();
  const std::vector<int64_t> groups = batch[group_field_].to_vector<int64_t>();
  require(std::ssize(logits) == batch.size() && labels.size() == logits.size() && groups.size() == logits.size(),
          "GroupAuc: the output {}, '{}' and '{}' must each have one value for each of {} samples", output.shape(),
          label_field_, group_field_, batch.size());
  for (size_t i = 0; i < logits.size(); ++i) {
    require(labels[i] == 0 || labels[i] == 1, "GroupAuc: a label is {}, not 0 or 1", labels[i]);
    predictions_.push_back({groups[i], logits[i], labels[i]});
  }
}

Scores GroupAuc::finish(const Communicator& world) {
  std::vector<Prediction> own = std::exchange(predictions_, {});
  const auto nans = std::erase_if(own, [](const Prediction& prediction) { return std::isnan(prediction.logit); });
  const Tensor received = send_to_owners(world, Tensor::wrap(own.data(), {std::ssize(own), 2}, int64)).received;
  const std::span all(received.data<Prediction>(), received.size(0));
  std::ranges::sort(all, {},
                    [](const Prediction& prediction) { return std::pair(prediction.group, prediction.logit); });

  std::array<double, 3> sums{nans > 0 ? NAN : 0.0};
  auto& [weighted_aucs, samples, groups] = sums;
  for (auto next = all.begin(); next != all.end();) {
    double ordered_pairs = 0, clicks = 0, others = 0;  // A tie counts half.
    for (const int64_t group = next->group; next != all.end() && next->group == group;) {
      std::array<double, 2> tied{};
      for (const float logit = next->logit; next != all.end() && next->group == group && next->logit == logit; ++next)
        ++tied[next->label == 1 ? 1 : 0];
      ordered_pairs += tied[1] * (others + tied[0] / 2);
      others += tied[0];
      clicks += tied[1];
    }
    if (clicks == 0 || others == 0) continue;
    weighted_aucs += (clicks + others) * ordered_pairs / (clicks * others);
    samples += clicks + others;
    ++groups;
  }
  all_reduce(world, Tensor::wrap<double>(sums));
  return {{"group_auc", weighted_aucs / samples}, {"groups", groups}};
}

}  // namespace paddle_dp
