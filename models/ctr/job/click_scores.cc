#include <cmath>

#include <paddle_dp/nn.h>
#include <paddle_dp/programs/ctr/click_scores.h>

#include "models/ctr/job/card_choice.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {

Task click_task(const ClickFlags& flags, const ModelCard& card, std::function<Variable(const Batch&)> forward) {
  const std::vector<CmatchRank> entries = cmatch_ranks_in(flags.cmatch_rank, flags.ignore_rank);
  require((entries.empty() && card.encoding.tasks.empty()) || card.schema.find(Role::cmatch_rank) != nullptr ||
              card.schema.find(Role::logkey) != nullptr,
          "--cmatch-rank and --multi-task need --cmatch-rank-column, or --prefixes with logkey");
  require(!flags.ignore_rank || !entries.empty(), "--ignore-rank needs --cmatch-rank");
  Task task{std::move(forward), [](const Variable& logits, const Batch& batch) {
              return nn::binary_cross_entropy_with_logits(logits, batch["labels"]);
            }};
  const std::string mask = flags.columns.mask.empty() ? "" : "masks";
  const auto add = [&](const ClickMetricOptions& options) {
    task.metrics.push_back(std::make_shared<ClickMetric>(options));
  };
  add({});
  if (!mask.empty()) add({.prefix = "masked_", .mask_field = mask});
  if (!entries.empty()) add({.prefix = "cmatch_rank_", .mask_field = mask, .entries = entries});
  if (!card.encoding.tasks.empty()) add({.prefix = "multi_task_", .entries = card.encoding.tasks});
  if (!flags.columns.group.empty()) task.metrics.push_back(std::make_shared<GroupAuc>());
  return task;
}

std::string ClickScores::scored_on() const {
  if (data_.test) return data_.tests_on_training ? "training" : "test";
  if (data_.piped_training) return "progressive";
  return data_.held_out.empty() ? "test" : "held-out";
}

Task ClickScores::training_task() {
  if (scored_on() != "progressive") return task_;
  return {task_.forward, [this](const Variable& logits, const Batch& batch) {
            Loss loss = task_.loss(logits, batch);
            if (!std::isfinite(loss.sum().item())) return loss;  // The step will be skipped.
            progressive_loss_.add(loss);
            for (const std::shared_ptr<Metric>& metric : task_.metrics) metric->add(logits.value(), batch);
            return loss;
          }};
}

Scores ClickScores::finish(const Communicator& world, const nn::Module& model) const {
  empty_cache(cpu);  // The metrics' counts take the place of training's tensors.
  Scores scores;
  if (data_.test || !data_.held_out.empty())
    scores = evaluate(world, model, task_, data_.test ? data_.test : data_.held_out_source());
  require<FileError>(!data_.test || scores.at("evaluated") > 0, "--test: holds no samples");
  if (const Mean loss = progressive_loss_.across(world); loss.count > 0) {
    scores = {{"evaluated", loss.count}, {"loss", loss.value()}};
    for (const std::shared_ptr<Metric>& metric : task_.metrics) scores.merge(metric->finish(world));
  }
  if (scores.contains("actual_ctr")) {
    const auto information = [](double share) { return share > 0 ? -share * std::log(share) : 0; };
    scores["baseline_loss"] = information(scores["actual_ctr"]) + information(1 - scores["actual_ctr"]);
  }
  scores.insert(data_.scores.begin(), data_.scores.end());
  return scores;
}

}  // namespace paddle_dp::models
