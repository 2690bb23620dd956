#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/programs/vision/image_scores.h>

namespace paddle_dp::models {
namespace {

using Json = nlohmann::ordered_json;

// The counts are whole numbers, so their sums do not depend on how the images were shared out.
class ClassCounts : public Metric {
 public:
  explicit ClassCounts(size_t classes) : counts_(3 * classes) {}

  void add(const Tensor& output, const Batch& batch) override {
    const std::vector<int64_t> chosen = argmax(output).to_vector<int64_t>();
    const std::vector<int64_t> labels = batch["labels"].to_vector<int64_t>();
    for (size_t i = 0; i < labels.size(); ++i) {
      ++counts_.at(3 * labels[i]);
      if (chosen[i] == labels[i]) ++counts_.at(3 * labels[i] + 1);
      ++counts_.at(3 * chosen[i] + 2);
    }
  }

  Scores finish(const Communicator& world) override {
    all_reduce(world, Tensor::wrap<int64_t>(counts_));
    return {};
  }

  std::vector<ClassScore> named(const std::vector<std::string>& names) const {
    std::vector<ClassScore> scores;
    scores.reserve(names.size());
    for (size_t i = 0; i < names.size(); ++i)
      scores.push_back({names[i], counts_[3 * i], counts_[3 * i + 1], counts_[3 * i + 2]});
    return scores;
  }

 private:
  std::vector<int64_t> counts_;  // Each class's evaluated, correct and predicted.
};

double accuracy_of(const ClassScore& score) {
  return score.evaluated == 0 ? NAN : static_cast<double>(score.correct) / static_cast<double>(score.evaluated);
}

std::string as_json(const std::vector<ClassScore>& classes) {
  Json list = Json::array();
  for (const ClassScore& score : classes) {
    list.push_back({{"name", score.name},
                    {"evaluated", score.evaluated},
                    {"correct", score.correct},
                    {"predicted", score.predicted},
                    {"accuracy", accuracy_of(score)}});
  }
  return list.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string class_table(std::vector<ClassScore> classes) {
  constexpr size_t most_rows = 20;
  const size_t unscored = std::erase_if(classes, [](const ClassScore& score) { return score.evaluated == 0; });
  const size_t scored = classes.size();
  if (scored > most_rows) {
    std::ranges::stable_sort(classes, {}, accuracy_of);
    classes.resize(most_rows);
  }
  std::string table = "accuracy   images  predicted  class";
  for (ClassScore& score : classes) {
    std::ranges::replace_if(
        score.name, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
    table +=
        fmt::format("\n{:8.4f} {:8} {:10}  {:.80}", accuracy_of(score), score.evaluated, score.predicted, score.name);
  }
  if (scored > most_rows)
    table += fmt::format("\nthose are the worst {} of {} classes; --report has them all", most_rows, scored);
  if (unscored > 0) table += fmt::format("\n{} class(es) have no held-out image", unscored);
  return table;
}

ImageScores::ImageScores(Job& job, Task task, std::optional<DataLoader> held_out, std::vector<std::string> classes,
                         std::string scored_on)
    : job_(&job),
      task_(std::move(task)),
      held_out_(std::move(held_out)),
      classes_(std::move(classes)),
      scored_on_(std::move(scored_on)) {}

// With new metrics each time, as an evaluation that throws leaves its counts in them.
Scores ImageScores::score(const Trainer& trainer, std::shared_ptr<Metric> more) const {
  if (!held_out_) return {};
  Task task = task_;
  task.metrics = {std::make_shared<Accuracy>()};
  if (more) task.metrics.push_back(std::move(more));
  return evaluate(trainer.world(), trainer.model(), task, held_out_->epoch(0));
}

void ImageScores::record(const Epoch& epoch) {
  scored_.push_back(epoch);
  job_->say(fmt::format("after epoch {}: train loss {:.4f}, {} accuracy {:.4f}, loss {:.4f}", epoch.number,
                        epoch.train_loss, scored_on_, epoch.scores.at("accuracy"), epoch.scores.at("loss")));
}

Callback ImageScores::after_epochs(int64_t every) {
  if (!held_out_ || every == 0) return {};
  return {.after_epoch = [this, every](const Trainer& trainer, const Scores& of_training) {
    Epoch epoch{trainer.epochs(), trainer.parallel().steps_taken(), of_training.at("train_loss")};
    if (epoch.number == trainer.length().epochs || epoch.steps == trainer.length().steps) {
      last_ = epoch;
    } else if (epoch.number % every == 0) {
      try {
        epoch.scores = job_->score_midway(trainer.parallel(), scored_on_, [&] { return score(trainer); });
      } catch (const Diverged&) {  // Training decides that itself, and then also sets its bad checkpoints aside.
        epoch.scores = {{"accuracy", NAN}, {"loss", NAN}};
      }
      record(epoch);
    }
  }};
}

void ImageScores::finish(const Trainer& trainer) {
  const auto counts = std::make_shared<ClassCounts>(classes_.size());
  const Scores scores = score(trainer, counts);
  if (last_) {
    last_->scores = scores;
    record(*last_);
  }
  if (held_out_) {
    Json epochs = Json::array();
    for (const Epoch& epoch : scored_) {
      epochs.push_back({{"epoch", epoch.number},
                        {"steps", epoch.steps},
                        {"train_loss", epoch.train_loss},
                        {"loss", epoch.scores.at("loss")},
                        {"accuracy", epoch.scores.at("accuracy")}});
    }
    const std::vector<ClassScore> classes = counts->named(classes_);
    job_->add_to_report("epochs", epochs.dump());
    job_->add_to_report("classes", as_json(classes));
    job_->say(class_table(classes));
  }
  job_->finish(trainer.model(), trainer.parallel(), scores, scored_on_);
}

}  // namespace paddle_dp::models
