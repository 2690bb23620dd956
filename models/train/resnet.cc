// Trains a residual network, or fine-tunes a published one, on IDX files or on folders of images.
#include "models/vision/resnet.h"

#include "models/vision/image_job.h"

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

void train(dp::models::Job& job, dp::models::ImageFlags flags) {
  flags.predictions.prepare(job);
  const auto images = dp::models::ImageJob::open(job, flags);
  job.follow({.optimizer = "momentum",
              .learning_rate = images.fine_tunes ? 0.01 : 0.1,  // Fine-tuning must not undo what was learnt.
              .batch = 128,
              .epochs = 1,
              .weight_decay = 5e-4,
              .schedule = "linear"});
  const nn::Sequential net =
      dp::models::resnet(images.architecture, images.format.channels, std::ssize(images.classes), job.rng());
  job.prepare(net, images.metadata(), [&](dp::NamedTensors& weights) { images.adapt(weights, net); });

  std::optional<dp::DataLoader> data;
  if (images.training) data.emplace(job.world(), *images.training, job.training_batches());
  const dp::Task task{.forward = [&](const dp::Batch& batch) { return net(batch["images"]); },
                      .loss = [](const dp::Variable& logits,
                                 const dp::Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); },
                      .metrics = {std::make_shared<dp::Accuracy>()}};
  const dp::Trainer trainer = job.trainer(net, job.optimizer(net, data ? data->steps_per_epoch() : 1), task);
  if (data) trainer.fit(*data, job.length());
  job.save(net, trainer.parallel(), task, data ? data->epoch(0) : dp::BatchSource{});

  dp::Scores scores;
  if (images.test)
    scores = trainer.evaluate(dp::DataLoader{job.world(), *images.test, job.evaluation_batches()}.epoch(0));
  job.finish(net, trainer.parallel(), scores, images.scored_on);
  flags.predictions.write(job, net, task, images.format, images.classes);
}

}  // namespace

int main(int argc, char** argv) {
  dp::models::ImageFlags options;
  dp::models::CommandLine flags{"Trains a residual network to classify images.",
                                "paddle-launch --nproc_per_node 2 train-resnet --data photos --init "
                                "resnet18.safetensors --save tuned.safetensors"};
  options.add_to(flags);
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { train(job, options); });
}
