// Trains a classifier of 28 by 28 images. This program writes the training loop by hand; the others use `Trainer`.
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/programs/datasets/idx.h>
#include <paddle_dp/programs/job.h>
#include <paddle_dp/programs/vision/image_export.h>
#include <paddle_dp/programs/vision/predictions.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

constexpr auto relu = dp::Activation::relu;

dp::models::Recipe recipe(const std::string& model) {
  return {.optimizer = "adam", .learning_rate = 1e-3, .batch = 128, .epochs = model == "mlp" ? 5 : 2};
}

nn::Sequential mlp(dp::Generator rng) {
  return {nn::Flatten{},
          {"fc1", nn::Linear{784, 512, rng, {.activation = relu}}},
          {"fc2", nn::Linear{512, 256, rng, {.activation = relu}}},
          {"fc3", nn::Linear{256, 10, rng}}};
}

nn::Sequential cnn(dp::Generator rng) {
  return {{"conv1", nn::Conv2d{1, 32, 3, rng, {.padding = 1, .activation = relu}}},
          nn::MaxPool2d{2},
          {"conv2", nn::Conv2d{32, 64, 3, rng, {.padding = 1, .activation = relu}}},
          nn::MaxPool2d{2},
          nn::Flatten{},
          {"fc1", nn::Linear{3136, 128, rng, {.activation = relu}}},
          {"fc2", nn::Linear{128, 10, rng}}};
}

dp::models::IdxImages read_images(const std::string& folder, const std::string& part) {
  dp::models::IdxImages images{folder, part};
  images.require_fit(28, 28, 10);
  return images;
}

dp::Task classification(const nn::Sequential& net) {
  return {.forward = [net](const dp::Batch& batch) { return net(batch["images"]); },
          .loss = [](const dp::Variable& logits,
                     const dp::Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); },
          .metrics = {std::make_shared<dp::Accuracy>()}};
}

void train(dp::models::Job& job, const nn::Sequential& net, const std::string& folder) {
  const dp::Communicator& world = job.world();
  const dp::DataLoader data{world, read_images(folder, "train"), job.training_batches()};
  const dp::DataLoader test_data{world, read_images(folder, "t10k"), job.evaluation_batches()};
  job.trains_on("--data", dp::models::idx_files_in(folder, "train"));
  job.reads("--data", dp::models::idx_files_in(folder, "t10k"));
  const dp::DataParallel parallel{world, net, job.optimizer(net, data.steps_per_epoch()), job.parallel_options()};

  job.begin(parallel);
  while (job.continues(parallel)) {
    for (dp::Step& step : parallel.steps(data.epoch(parallel.position().epoch))) {
      for (const dp::Batch& part : step.parts()) {  // One part, unless accumulating.
        const dp::Autocast half{job.autocast()};
        step.backward(nn::cross_entropy(net(part["images"]), part["labels"]));
      }
      job.record(parallel, step.commit());  // All ranks update or, after an overflow, all skip.
      if (!job.continues(parallel)) break;
    }
  }
  parallel.save_checkpoint();
  job.save(net, parallel, classification(net), data.epoch(0));

  const dp::Scores scores = dp::evaluate(world, net, classification(net), test_data.epoch(0));
  job.finish(net, parallel, scores);
}

void save_as_loaded(dp::models::Job& job, const nn::Sequential& net) {
  const dp::DataParallel parallel{job.world(), net, job.optimizer(net, 1), job.parallel_options()};
  job.save(net, parallel, classification(net), {});
  job.finish(net, parallel, {});
}

struct Options {
  std::string model, data;
  dp::models::ImagePredictions predictions;
};

void run(dp::models::Job& job, Options options) {
  const auto& weights = job.initial_weights();
  if (options.model.empty()) options.model = weights && weights->tensors.contains("conv1.weight") ? "cnn" : "mlp";
  job.follow(recipe(options.model));
  options.predictions.prepare(job);
  const bool only_predicts =
      options.predictions.is_wanted() && !job.flags().init.empty() && !job.start().is_restored && options.data.empty();
  if (only_predicts && !(job.flags().save.empty() && job.flags().checkpoint_dir.empty()))
    throw dp::InvalidArgument("with --init and --predict, nothing is trained or saved unless you also give --data");
  const nn::Sequential net = options.model == "mlp" ? mlp(job.rng()) : cnn(job.rng());
  job.fix("--model", options.model);
  job.prepare(net, {{"architecture", options.model}});
  if (job.only_exports()) {
    save_as_loaded(job, net);
  } else if (!only_predicts) {
    train(job, net, options.data.empty() ? dp::models::fashion_mnist_folder : options.data);
  }
  const std::vector<std::string> classes = dp::models::numbered_classes(10);
  dp::models::export_classifier(job, net, {1, 28, 28}, classes);
  options.predictions.write(job, net, classification(net), {1, 28, 28}, classes);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  dp::models::CommandLine flags{"Trains a classifier on Fashion-MNIST, or on other images in its format.",
                                "paddle-launch --nproc_per_node 2 train-mnist --model cnn --amp fp16"};
  flags.add("--model", options.model, "The network", {"mlp", "cnn"}).by_default("that of --init, or mlp");
  flags.add_input("--data", options.data, "The folder of the four IDX files, plain or compressed")
      .by_default("Fashion-MNIST");
  options.predictions.add_to(flags);
  recipe("mlp").show_in(flags);
  flags.flag("--epochs")
      .by_default(std::to_string(*recipe("mlp").epochs) + " for mlp and " + std::to_string(*recipe("cnn").epochs) +
                  " for cnn, or no limit with --steps");
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { run(job, options); });
}
