#pragma once

#include <iterator>
#include <map>
#include <memory>
#include <optional>

#include <paddle_dp/data.h>
#include <paddle_dp/metrics.h>
#include <paddle_dp/module.h>
#include <paddle_dp/parallel_options.h>

namespace paddle_dp {

/// How far a run has come through its data. Each call of `DataParallel::steps` is an epoch.
struct DataPosition {
  int64_t epoch = 0;  ///< Those before it are finished.
  int64_t step = 0;   ///< Steps taken in it.
};

/// What became of a step. All but the time is the same on every rank.
struct StepResult {
  /// False if the loss or a gradient was not finite, after a veto, or if the losses counted nothing.
  bool applied = false;
  /// Over the global batch. Of several terms, its value is their weighted total, and its count that of the samples.
  /// After a veto it covers only the losses that were given, and is NaN if there were none.
  Mean loss;
  int64_t samples = 0;
  /// The scale that this step used; 1 without a scaler.
  double loss_scale = 1;
  /// The true gradients' global norm before clipping. Empty if the step was skipped before it was needed.
  std::optional<double> gradient_norm;
  /// From the opening to the end of the update; loading is not included.
  double seconds = 0;
  /// The lowest rank that has vetoed the step, if any has.
  std::optional<int> vetoed_by{};
  /// Each `LossTerm` over the global batch, without its weight.
  std::map<std::string, Mean> terms{};
};

/// One time that the launcher has started the ranks again, because a host came or went, or a rank failed.
struct Resize {
  /// The run went on after so many steps, on so many ranks.
  int64_t step = 0;
  int world_size = 0;
  /// Steps that had been committed, and were taken again.
  int64_t lost_steps = 0;
  /// From the last commit before the change to the first one after it.
  double stall_seconds = 0;
  std::string cause;
};

class Transaction;

/// One training step, which all ranks apply or all skip. Run forward and `backward` on each part, then `commit`.
class Step {
 public:
  /// A place in the program's source.
  struct Site {
    const char* file;
    int line;
  };

  /// Going through the parts tells layers such as dropout which samples they see. Only a step of one part, in a run
  /// that is not reproducible, can do without.
  class Parts {
   public:
    struct Iterator {
      const Batch& operator*() const;
      void operator++();
      bool operator==(const Iterator&) const = default;
      Transaction* transaction;
      size_t index;
    };
    Iterator begin() const;
    Iterator end() const { return {transaction_, size()}; }
    size_t size() const;

   private:
    friend class Step;
    Parts(Transaction* transaction, Site loop) : transaction_(transaction), loop_(loop) {}
    Transaction* transaction_;
    Site loop_;
  };

  Step(Step&&) noexcept;
  Step& operator=(Step&&) noexcept;
  ~Step();

  /// This rank's micro-batches, which may have no samples. In a reproducible run, call `backward` before taking the
  /// next. With the option `capture`, the loop leaves out the parts that are replayed. Leave `loop` as it is: it keeps
  /// the recordings of different loops apart.
  Parts parts(Site loop = {__builtin_FILE(), __builtin_LINE()}) const { return {transaction_.get(), loop}; }

  /// Adds the gradient of a part's loss, at most once for each part. Every sample or token of the global batch gets
  /// the same weight. During the last part's backward, finished buckets are already summed.
  void backward(const Loss& loss);

  /// The same for a loss of several terms. Each term is a mean over the global batch, with its own count. A part may
  /// lack a term. With one part on each rank this is one backward pass. Otherwise the counts are not known in time, so
  /// it takes a pass, and a copy of the gradients, for each term.
  void backward(const std::vector<LossTerm>& terms);

  /// Makes all ranks skip this step. Call it at any time before `commit`, and leave out whatever is left of forward,
  /// backward and `reduce_gradients`. This rank still commits.
  void veto();

  /// Collective and optional: makes each parameter's gradient the true mean over the global batch, to read or to
  /// change, alike on all ranks, before `commit`. Until then, only `backward` may change a gradient.
  void reduce_gradients();

  /// Collective: sums the gradients, agrees on the outcome, and updates. The optimizers' parameters have no
  /// gradients afterwards. If the step is applied, the model's others keep their true mean gradients until the next
  /// step. A step whose loss or gradient is not finite changes nothing. The fifth in a row throws `Diverged`; a loss
  /// scaler's normal backing off does not count.
  StepResult commit();

 private:
  friend class DataParallel;
  explicit Step(std::unique_ptr<Transaction> transaction);
  std::unique_ptr<Transaction> transaction_;
};

/// A shared handle that keeps one model the same on all ranks. Ranks may differ in their samples and in the parameters
/// that they use. All ranks freeze and thaw parameters alike, between steps.
class DataParallel {
 public:
  class Steps;

  /// Collective. Gives every rank the parameters and buffers of rank 0, or the state of the newest checkpoint.
  /// Move the model to its device first. Throws if the ranks' optimizers or options differ, or the options
  /// cannot work together, and `DeviceError` if the plan needs more memory than a rank has.
  DataParallel(const Communicator& world, const nn::Module& model, const Optimizer& optimizer,
               const DataParallelOptions& options = {});
  /// The same with several optimizers, each with parameters of its own. They share one loss scale and one checkpoint,
  /// all step or all skip, and each clips by the global norm of all their gradients.
  DataParallel(const Communicator& world, const nn::Module& model, std::vector<Optimizer> optimizers,
               const DataParallelOptions& options = {});

  /// How each parameter is kept in step, and what the options imply, as lines of text. The companions' plans follow.
  /// With the option `capture`, it also says what has been replayed so far, or why not.
  std::string plan() const;
  /// With the option `capture`: call it between steps when a variable that forward or the loss reads has changed.
  void forget_recordings() const;

  /// Collective: the steps of `source`, for a range-based `for`, until no rank has a sample or one has asked to stop.
  /// Throws if the ranks' loaders differ, and `Diverged` if the data ends in two or more steps that are not finite.
  /// A rank that goes on to the next step without a commit has vetoed the last one.
  /// After a resume, the first call takes the source of `position().epoch`, and passes over the steps already taken.
  Steps steps(BatchSource source) const;

  /// Collective: opens a step on batches that the caller made. Dropping it without a commit is a veto and a commit.
  Step open_step(std::vector<Batch> parts) const;
  /// Collective: opens a step on the batches of another model's step, as a GAN's generator does after its critic.
  Step open_step(const Step& other) const;

  /// Collective, between steps: saves a checkpoint unless this step has one, and returns when it is on the disk.
  /// Call it when training ends. Without a checkpoint folder it saves nothing, but with or without one it throws
  /// `Diverged` if the last step was not finite.
  void save_checkpoint() const;
  /// Collective, when training has ended: judges the last update, which no later step has tested. `loss` is that of the
  /// final weights on some training samples, and the same on all ranks. Throws `Diverged` if it or a weight is not
  /// finite, or if it is over 10, and 10 times the run's first loss.
  void check_final_loss(double loss) const;
  /// Collective: adds to `CheckpointOptions::settings` what was not known at construction. Throws if the ranks, or the
  /// checkpoint that this run has resumed, have other values.
  void add_settings(const std::map<std::string, std::string>& settings) const;
  /// Collective, between steps: all that a checkpoint holds, as the same bytes on every rank, for a program that keeps
  /// restart files of its own. They are not encrypted.
  std::string serialize() const;
  /// Collective, between steps: goes on from such bytes, on any number of ranks. Every rank gives the same ones.
  void restore(std::string_view bytes) const;
  /// The checkpoint that this run has started from, if any; "memory" for the launcher's snapshot.
  const std::filesystem::path& resumed_from() const;
  /// Those of a run that is kept `in_memory`. The latest is listed from the first commit after it.
  const std::vector<Resize>& resizes() const;
  /// The loss, samples and seconds of each step that such a run took before its ranks last started.
  std::vector<StepResult> earlier_steps() const;
  DataPosition position() const;

  /// Ends `steps` on all ranks before the next step, with a checkpoint. One rank may ask alone, from any thread or a
  /// signal handler.
  void request_stop() const;
  /// Whether this rank has such a request, or a SIGTERM, that no step has seen yet. A `BatchSource` that is waiting for
  /// data may then return no parts.
  bool is_stop_requested() const;
  /// Whether the last `steps` ended because of such a request. The same on all ranks.
  bool was_stopped() const;

  /// Steps committed so far, and how many of those were not applied.
  int64_t steps_taken() const;
  int64_t steps_skipped() const;
  /// Of the next step; 1 without a scaler.
  double loss_scale() const;

 private:
  friend class Companion;
  std::shared_ptr<Replica> replica_;
};

class DataParallel::Steps {
 public:
  struct Iterator {
    Step& operator*() const { return *steps->current_; }
    void operator++() const { steps->advance(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !steps->current_; }
    Steps* steps;
  };
  Iterator begin() {
    advance();
    return {this};
  }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class DataParallel;
  Steps(DataParallel parallel, BatchSource source) : parallel_(std::move(parallel)), source_(std::move(source)) {}
  void advance();

  DataParallel parallel_;
  BatchSource source_;
  std::optional<Step> current_;
};

}  // namespace paddle_dp
