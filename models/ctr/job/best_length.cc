#include <bit>
#include <cfloat>

#include <fmt/core.h>
#include <paddle_dp/programs/ctr/best_length.h>
#include <paddle_dp/sharding.h>

namespace paddle_dp::models {
namespace {

class BestLength {
 public:
  BestLength(Job& job, const nn::Module& model, nn::KeyedTable table, int64_t steps_per_epoch,
             std::function<Scores()> held_out)
      : job_(job), model_(model), table_(std::move(table)), epoch_(steps_per_epoch), held_out_(std::move(held_out)) {}

  void before_fit(const DataParallel& parallel) const {
    if (has_ended_) job_.end_training(parallel);
  }

  void after_step(const DataParallel& parallel) {
    const int64_t step = parallel.steps_taken();
    if (step < epoch_) return;
    const bool is_log_full = is_undo_log_large();
    if (!is_log_full && !is_time_to_look(step)) return;
    const double loss = job_.score_midway(parallel, "held-out", held_out_).at("loss");
    const bool is_last = step >= epoch_ * job_.flags().epochs.value_or(1);
    // From step to step, the loss of a small log wanders by a few percent.
    constexpr double clearly_worse = 1.05;
    if (loss < best_loss_) {
      remember(loss, step);
      if (is_last) end(parallel);
    } else if (is_last || is_log_full || loss > best_loss_ * clearly_worse || step >= best_step_ + epoch_) {
      end(parallel);
    }
  }

  NamedTensors save() const {
    NamedTensors saved = best_weights_;
    saved[standing] = Tensor::from<double>({best_loss_, static_cast<double>(best_step_), has_ended_ ? 1.0 : 0.0});
    return saved;
  }

  void restore(const NamedTensors& saved) {
    const std::vector<double> numbers = saved.at(standing).to_vector<double>();
    best_loss_ = numbers.at(0);
    best_step_ = static_cast<int64_t>(numbers.at(1));
    has_ended_ = numbers.at(2) != 0;
    best_weights_ = saved;
    best_weights_.erase(standing);
  }

 private:
  static constexpr const char* standing = "#standing";  // Beside the weights' names.

  bool is_time_to_look(int64_t step) const {
    const int64_t shortest_wait = (epoch_ + 63) / 64, in_epoch = step % epoch_;
    return in_epoch % shortest_wait == 0 && std::popcount(static_cast<uint64_t>(in_epoch / shortest_wait)) <= 1;
  }

  bool is_undo_log_large() const {
    const KeyedTableSize size = table_.size();
    return size.undo_log_bytes > std::max<int64_t>(size.bytes / 8, 64 << 20);
  }

  void remember(double loss, int64_t step) {
    best_loss_ = loss;
    best_step_ = step;
    with_weights(model_, [&] {
      for (const auto& [name, tensor] : model_.dense_state()) best_weights_[name] = tensor.clone();
    });
    table_.start_undo_log();
  }

  // Within the step's callback, so that the last checkpoint has the best model too.
  void end(const DataParallel& parallel) {
    model_.load_dense_state(std::exchange(best_weights_, {}));
    table_.undo();
    has_ended_ = true;
    const auto epochs = [&](int64_t steps) { return static_cast<double>(steps) / static_cast<double>(epoch_); };
    job_.say(
        fmt::format("stopping after {:.2f} epochs, with the model of step {} ({:.2f} epochs), whose held-out loss of "
                    "{:.4f} was the lowest",
                    epochs(parallel.steps_taken()), best_step_, epochs(best_step_), best_loss_));
    job_.end_training(parallel);
  }

  Job& job_;
  nn::Module model_;
  nn::KeyedTable table_;
  int64_t epoch_;  // In steps.
  std::function<Scores()> held_out_;

  double best_loss_ = DBL_MAX;
  int64_t best_step_ = 0;
  NamedTensors best_weights_;
  bool has_ended_ = false;
};

}  // namespace

Callback stop_at_best(Job& job, const nn::Module& model, const nn::KeyedTable& table, int64_t steps_per_epoch,
                      std::function<Scores()> held_out) {
  const auto best = std::make_shared<BestLength>(job, model, table, steps_per_epoch, std::move(held_out));
  return {.after_step = [best](const Trainer& trainer, const StepResult&) { best->after_step(trainer.parallel()); },
          .before_fit = [best](const Trainer& trainer) { best->before_fit(trainer.parallel()); },
          .state = ExtraState{"best_length", std::bind_front(&BestLength::save, best),
                              std::bind_front(&BestLength::restore, best)}};
}

}  // namespace paddle_dp::models
