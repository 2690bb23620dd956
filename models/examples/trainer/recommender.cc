// Learns which users like which items, with everything that the library has: a dataset and a module of its own, sparse
// tables, mixed precision, validation, curves and checkpoints. Stop it at any moment; the same command goes on.
#include <cstdlib>
#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

constexpr int64_t users = 200, items = 100, width = 8;

// Made-up ratings: a user likes the items of one genre out of two.
class Ratings : public dp::Dataset {
 public:
  Ratings(int64_t size, uint64_t seed) : size_(size), rng_(seed) {}

  int64_t size() const override { return size_; }
  dp::NamedTensors load(const dp::LoadRequest& request) const override {
    std::vector<int64_t> user, item, liked;
    for (const int64_t id : request.ids) {
      dp::Generator rng = rng_.fork(id);
      user.push_back(rng.below(users));
      item.push_back(rng.below(items));
      liked.push_back(user.back() % 2 == item.back() % 2 ? 1 : 0);
    }
    return {{"user", dp::Tensor::from(user)}, {"item", dp::Tensor::from(item)}, {"labels", dp::Tensor::from(liked)}};
  }

 private:
  int64_t size_;
  dp::Generator rng_;
};

struct Recommender : nn::Module {
  explicit Recommender(dp::Generator rng)
      : user{add_module("user", nn::Embedding{users, width, rng, {.deviation = 0.1}})},
        item{add_module("item", nn::Embedding{items, width, rng, {.deviation = 0.1}})},
        head{add_module("head", nn::Linear{width, 2, rng})} {}

  dp::Variable operator()(const dp::Batch& batch) const { return head(user(batch["user"]) * item(batch["item"])); }

  nn::Embedding user, item;
  nn::Linear head;
};

void print_scores(const dp::Trainer& trainer, const dp::Scores& scores) {
  if (trainer.world().rank() != 0) return;
  std::cout << "epoch " << trainer.epochs() << ": accuracy " << scores.at("accuracy") << std::endl;
}

}  // namespace

int main(int argc, char** argv) try {
  const int64_t epochs = argc > 1 ? std::atoll(argv[1]) : 4;
  if (epochs < 1) throw std::invalid_argument("usage: paddle-launch --nproc_per_node 2 example-trainer [EPOCHS]");
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  const Recommender net{dp::Generator{/*seed=*/7}};
  net.to(world.device());

  const dp::Task task{
      .forward = net,
      .loss = [](const dp::Variable& out, const dp::Batch& batch) { return nn::cross_entropy(out, batch["labels"]); },
      .metrics = {std::make_shared<dp::Accuracy>()}};
  const dp::TrainerOptions options{
      .autocast = dp::float16,
      .parallel = {.scaler = dp::LossScaler{}, .checkpoints = {.folder = "checkpoints", .on_signals = true}},
      .callbacks = {{.after_epoch = print_scores},
                    dp::show_progress(),
                    dp::write_curves("curves"),
                    dp::early_stopping({.score = "loss"}, /*patience=*/3)}};
  const dp::Trainer trainer{world, net, dp::Adagrad{net.parameters(), {.learning_rate = 0.1}}, task, options};

  const dp::DataLoader training{world, Ratings{8000, /*seed=*/1}, {.global_batch = 200, .prefetch = 2}};
  const dp::DataLoader validation{world, Ratings{1000, /*seed=*/2}, {.global_batch = 500, .shuffle = false}};
  trainer.fit(training, {.epochs = epochs, .validation = validation});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
