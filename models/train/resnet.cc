// Trains a residual network, or fine-tunes a published one, on IDX files or on folders of images.
#include <paddle_dp/programs/vision/image_export.h>
#include <paddle_dp/programs/vision/image_job.h>
#include <paddle_dp/programs/vision/image_scores.h>
#include <paddle_dp/programs/vision/resnet.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

void train(dp::models::Job& job, dp::models::ImageFlags flags) {
  flags.predictions.prepare(job);
  const auto images = dp::models::ImageJob::open(job, flags);
  const nn::Sequential net =
      dp::models::resnet(images.architecture, images.format.channels, std::ssize(images.classes), job.rng());
  job.prepare(net, images.metadata(), [&](dp::NamedTensors& weights) { images.adapt(weights, net); });
  if (flags.freeze_backbone) dp::models::freeze_backbone(net);

  std::optional<dp::DataLoader> data;
  if (images.training) data.emplace(job.world(), *images.training, job.training_batches());
  std::optional<dp::DataLoader> held_out;
  if (images.test) held_out.emplace(job.world(), *images.test, job.evaluation_batches());
  const dp::Task task{.forward = [&](const dp::Batch& batch) { return net(batch["images"]); },
                      .loss = [](const dp::Variable& logits,
                                 const dp::Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); }};
  dp::models::ImageScores scores{job, task, held_out, images.classes, images.scored_on};
  const dp::Optimizer optimizer = job.optimizer(net, data ? data->steps_per_epoch() : 1);
  if (images.head_rate_factor != 1) optimizer.add_group(dp::models::head_parameters(net), {images.head_rate_factor});
  const dp::Trainer trainer = job.trainer(net, optimizer, task, {scores.after_epochs(flags.score_every)});
  if (data) trainer.fit(*data, job.length());
  job.save(net, trainer.parallel(), task, data ? data->epoch(0) : dp::BatchSource{});

  scores.finish(trainer);
  dp::models::export_classifier(job, net, images.format, images.classes);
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
