#pragma once

#include <paddle_dp/programs/job.h>

// Held-out scores of a classifier: after each epoch, and for each class.
namespace paddle_dp::models {

/// One class's held-out images, those of them that the model got right, and all images that it put into the class.
struct ClassScore {
  std::string name;
  int64_t evaluated = 0, correct = 0, predicted = 0;
};

/// A table of the classes that have held-out images. Of more than 20, it has the 20 with the lowest accuracy.
std::string class_table(std::vector<ClassScore> classes);

class ImageScores {
 public:
  /// Without `held_out`, nothing is scored. `scored_on` is "test" or "training". `job` must outlive this.
  ImageScores(Job& job, Task task, std::optional<DataLoader> held_out, std::vector<std::string> classes,
              std::string scored_on);

  /// Scores after every `every` epochs, or with 0 after none. The last epoch is left to `finish`, so that the weights
  /// are saved first. This object must outlive the callback.
  Callback after_epochs(int64_t every);

  /// Collective: scores the final weights, and ends the job with `Job::finish`.
  void finish(const Trainer& trainer);

 private:
  struct Epoch {
    int64_t number = 0, steps = 0;
    double train_loss = 0;
    Scores scores{};
  };

  Scores score(const Trainer& trainer, std::shared_ptr<Metric> more = nullptr) const;
  void record(const Epoch& epoch);

  Job* job_;
  Task task_;
  std::optional<DataLoader> held_out_;
  std::vector<std::string> classes_;
  std::string scored_on_;
  std::vector<Epoch> scored_;
  std::optional<Epoch> last_;
};

}  // namespace paddle_dp::models
