// Click-through prediction. models/ctr/network.cc has the networks.
#include <paddle_dp/programs/ctr/best_length.h>
#include <paddle_dp/programs/ctr/click_scores.h>
#include <paddle_dp/programs/ctr/predictions.h>
#include <paddle_dp/programs/ctr/trained_network.h>

namespace dp = paddle_dp;
namespace models = paddle_dp::models;

namespace {

void fit(const models::Job& job, const dp::Trainer& trainer, const models::ClickData& data) {
  if (data.training) trainer.fit(*data.training, job.length());
  if (!data.piped_training) return;
  data.piped_training->catch_up(trainer.parallel());
  // It has passed over the steps taken already.
  const auto rest = [&](int64_t /*first_step*/) {
    return [&] {
      return data.piped_training->next(data.card.encoding, [&] { return trainer.parallel().is_stop_requested(); });
    };
  };
  trainer.fit([&](int64_t /*epoch*/) { return dp::seekable(rest); },
              {job.flags().epochs.value_or(1), job.flags().steps});
}

void train(models::Job& job, const models::ClickFlags& flags) {
  const auto data = models::ClickData::open(job, flags);
  const models::TrainedNetwork net{job, flags, data.card};
  job.prepare(net, data.metadata());
  net.apply_deltas(job, data.card);

  const dp::Task task = models::click_task(flags, data.card, net);
  models::ClickScores scores{data, task};
  const auto steps_per_epoch =
      data.piped_training ? std::nullopt : std::optional(data.training ? data.training->steps_per_epoch() : 1);
  std::vector callbacks{net.shrinking(job, data)};
  if (data.piped_training) callbacks.push_back(data.piped_training->record_of_samples());
  if (data.chooses_length) {
    callbacks.push_back(models::stop_at_best(job, net, *net.table(), *steps_per_epoch, [&] {
      return dp::evaluate(job.world(), net, {task.forward, task.loss}, data.held_out_source());
    }));
  }
  const dp::Optimizer optimizer = job.optimizer(net, steps_per_epoch);
  const dp::Trainer trainer = job.trainer(net, optimizer, scores.training_task(), callbacks);
  net.before_training(data);
  fit(job, trainer, data);

  job.save(net, trainer.parallel(), task, data.training_in_order, {}, [&] { net.save_delta(job); });
  net.report(job);
  job.finish(net, trainer.parallel(), scores.finish(job.world(), net), scores.scored_on());
  net.export_model(job, data.card);
  if (!data.to_predict) return;
  models::write_click_probabilities(job.world(), net, task, data.to_predict, flags);
  job.say("predictions are in " + flags.output);
}

}  // namespace

int main(int argc, char** argv) {
  models::ClickFlags options;
  models::CommandLine flags{
      "Trains a model of clicks on CSV, slot or name:value files.",
      "paddle-launch --nproc_per_node 2 train-ctr --data day1.csv --test day2.csv --label click --numeric price,age"};
  options.add_to(flags);
  models::click_recipe().show_in(flags);
  flags.flag("--adagrad-epsilon").by_default("0.01 / batch; 1e-10 with --table-rows");
  flags.flag("--epochs")
      .by_default("until the held-out loss stops falling; 3 with --table-rows; no limit with --steps");
  return models::Job::run(
      flags, argc, argv, [&](models::Job& job) { train(job, options); },
      [&](const models::Flags& common) { return models::answer_standard_input(common, options); });
}
