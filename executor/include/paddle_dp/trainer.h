#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <paddle_dp/curves.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/progress.h>
#include <paddle_dp/weight_average.h>

namespace paddle_dp {

/// What a model is asked to do with a batch.
struct Task {
  std::function<Variable(const Batch&)> forward;
  std::function<Loss(const Variable& output, const Batch&)> loss;
  std::vector<std::shared_ptr<Metric>> metrics{};
  /// In place of `loss`, for a loss of several terms. `evaluate` reports each as "loss_<name>".
  std::function<std::vector<LossTerm>(const Variable& output, const Batch&)> terms{};
};

/// The batches of each epoch. A `DataLoader` is one.
using Epochs = std::function<BatchSource(int64_t epoch)>;

class Trainer;

/// Called on every rank, with the same results. Any part may be left out.
struct Callback {
  std::function<void(const Trainer&, const StepResult&)> after_step{};
  /// The scores hold "train_loss" and, if there is validation data, those of `evaluate`.
  std::function<void(const Trainer&, const Scores&)> after_epoch{};
  std::function<void(const Trainer&)> after_fit{};
  std::function<void(const Trainer&)> before_fit{};
  /// What the callback needs to go on after a resume.
  std::optional<ExtraState> state{};
};

/// A score to watch.
struct Goal {
  std::string score = "loss";
  bool maximise = false;
};
/// Stops once the score has not improved for `patience` epochs.
Callback early_stopping(const Goal& goal, int64_t patience);
/// Remembers the weights of the best epoch, and puts them back when `fit` ends.
Callback restore_best_model(const Goal& goal);
/// Updates `average` after each applied step, and keeps it in the checkpoints.
Callback average_weights(const nn::WeightAverage& average);
/// Shows each `fit` as `Progress` does.
Callback show_progress();
/// Writes every step, and every epoch's scores, as `Curves` does.
Callback write_curves(const std::filesystem::path& folder, const CurveOptions& options = {});

struct TrainerOptions {
  std::optional<DType> autocast{};
  DataParallelOptions parallel{};
  std::vector<Callback> callbacks{};
};

struct FitOptions {
  /// Training ends at whichever comes first. Both count from the run's first step, across resumes, and skipped steps
  /// count.
  std::optional<int64_t> epochs = 1;
  std::optional<int64_t> steps{};
  /// Evaluated after each epoch.
  Epochs validation{};
};

/// A shared handle to the usual loops, built from the same public pieces as a hand-written one. All its calls are
/// collective. An exception on one rank, from a dataset or a callback say, makes the others throw its message.
class Trainer {
 public:
  Trainer(const Communicator& world, const nn::Module& model, const Optimizer& optimizer, Task task,
          TrainerOptions options = {});
  /// The same with several optimizers, as in `DataParallel`.
  Trainer(const Communicator& world, const nn::Module& model, std::vector<Optimizer> optimizers, Task task,
          TrainerOptions options = {});

  /// With a checkpoint folder, it goes on where the last run ended, and saves at its own end.
  void fit(const Epochs& data, const FitOptions& options = {}) const;
  /// "evaluated" (the samples, each counted once), "loss" and the task's metrics, over all ranks. Throws
  /// `Diverged` if the loss is not finite.
  Scores evaluate(const BatchSource& data) const;
  /// Calls `deliver` on every rank with the ids and outputs of each global batch, on the CPU, ordered by id. So a
  /// loader that does not shuffle gives the input's order, on any number of ranks.
  void predict(const BatchSource& data,
               const std::function<void(const Tensor& ids, const Tensor& outputs)>& deliver) const;

  const Communicator& world() const;
  const nn::Module& model() const;
  /// The first, if there are several.
  const Optimizer& optimizer() const;
  /// Its `request_stop` ends `fit`.
  const DataParallel& parallel() const;
  /// Epochs finished so far.
  int64_t epochs() const;
  /// Of the current or last `fit`. The steps of an epoch are known if that was given a `DataLoader`.
  const RunLength& length() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// `Trainer::evaluate` and `Trainer::predict` for a hand-written loop. The model is in evaluation mode meanwhile,
/// and each of its modules is then back in the mode that it had.
Scores evaluate(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data);
void predict(const Communicator& world, const nn::Module& model, const Task& task, const BatchSource& data,
             const std::function<void(const Tensor& ids, const Tensor& outputs)>& deliver);

}  // namespace paddle_dp
