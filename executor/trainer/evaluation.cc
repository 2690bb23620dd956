// Runs a model over a source without training it.
#include <cmath>
#include <numeric>

#include <paddle_dp/collectives.h>
#include <paddle_dp/keyed_table.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/sharding.h>
#include <paddle_dp/trainer.h>

#include "executor/state/agreement.h"
#include "executor/step/diagnosis.h"
#include "executor/step/loss_terms.h"
#include "executor/trainer/sharing_failure.h"
#include "runtime/base/check.h"
#include "runtime/core/deferred.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Calls `visit` with this rank's parts of each step until no rank has a sample. Returns all ranks' samples.
int64_t for_each_step(const Communicator& world, const nn::Module& model, const BatchSource& data,
                      const std::function<void(const std::vector<Batch>&)>& visit) {
  // All ranks make deferred weights now, as those from a checkpoint come through collectives.
  for (const Variable& parameter : model.parameters()) {
    if (recipe_of(parameter.value())) with_memory(parameter.value());
  }
  for (int64_t total = 0;;) {
    std::vector<Batch> parts = data();
    std::array<int64_t, 1> samples{};
    for (Batch& part : parts) {
      samples[0] += part.size();
      part = part.to(world.device());
    }
    all_reduce(world, Tensor::wrap<int64_t>(samples));
    if (samples[0] == 0) return total;
    total += samples[0];
    const PulledRows rows(world, model, parts);
    visit(parts);
  }
}

Tensor rows_in_order_of(const Tensor& ids, const Tensor& rows) {
  const std::span<const int64_t> keys = ids.values<int64_t>();
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t position) { return keys[position]; });
  return embedding(rows, Tensor::from(order)).value();
}

}  // namespace

Scores evaluate(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data) {
  const nn::EvaluationMode mode(model);
  const NoGrad unrecorded;
  return sharing_failure(world, [&] {
    Mean loss;
    TermLedger terms;
    const int64_t samples = for_each_step(world, model, data, [&](const std::vector<Batch>& parts) {
      with_weights(model, [&] {
        for (const Batch& part : parts) {
          const Variable output = task.forward(part);
          task.terms ? terms.add(task.terms(output, part)) : loss.add(task.loss(output, part));
          for (const std::shared_ptr<Metric>& metric : task.metrics) metric->add(output.value(), part);
        }
      });
    });
    const TermTotals totals = task.terms ? terms.totals(world) : TermTotals{};
    const Mean total = task.terms ? weighted_total(totals, samples) : loss.across(world);
    if (!std::isfinite(total.sum)) {
      const std::string place = place_of_origin(world, {.loss = loss.sum + terms.own_sum()});
      wait_until_all_know(world);
      fail<Diverged>("the evaluation's loss is not finite. It began {}", place);
    }
    Scores scores{{"evaluated", static_cast<double>(samples)}, {"loss", total.value()}};
    for (const auto& [name, term] : totals) scores["loss_" + name] = term.mean.value();
    for (const std::shared_ptr<Metric>& metric : task.metrics) scores.merge(metric->finish(world));
    return scores;
  });
}

void predict(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data,
             const std::function<void(const Tensor&, const Tensor&)>& deliver) {
  const nn::EvaluationMode mode(model);
  const NoGrad unrecorded;
  const auto predict_step = [&](const std::vector<Batch>& parts) {
    require(!parts.empty(), "predict: a rank without samples must give a part without samples");
    std::vector<Variable> own_ids;
    std::vector<Variable> own_outputs;
    with_weights(model, [&] {
      for (const Batch& part : parts) {
        own_ids.emplace_back(part.ids);
        const Variable& output = own_outputs.emplace_back(task.forward(part).value().to(cpu));
        require(output.rank() > 0 && output.size(0) == part.size(),
                "predict: the output {} has no row for each of {} samples", output.shape(), part.size());
      }
    });
    const Tensor ids = all_gather(world, concat(own_ids, 0).value());
    const Tensor outputs = all_gather(world, concat(own_outputs, 0).value());
    deliver(rows_in_order_of(ids, ids), rows_in_order_of(ids, outputs));
  };
  sharing_failure(world, [&] { for_each_step(world, model, data, predict_step); });
}

}  // namespace paddle_dp
