#pragma once

#include <paddle_dp/collectives.h>
#include <paddle_dp/programs/ctr/encoding.h>
#include <paddle_dp/programs/ctr/pipe_reader.h>
#include <paddle_dp/trainer.h>

namespace paddle_dp::models {

/// The batches of a log that comes through pipes. The ranks that read pipes give equally many samples to each global
/// batch, as long as they have any, and those samples are then dealt out evenly to all ranks.
class PipeStream {
 public:
  /// Collective. Each reading rank shuffles within `window` samples, and gives its first that many to `visit`.
  PipeStream(const Communicator& world, LogInput input, const Schema& schema, Labels labels,
             const DataLoaderOptions& options, int64_t window, const std::function<void(const Sample&)>& visit = {});

  /// Collective: this rank's parts of the next step. If `should_stop` comes true on a rank while the pipes are idle,
  /// there are none.
  std::vector<Batch> next(const Encoding& encoding, const std::function<bool()>& should_stop = {});
  /// Whether the last step has taken the last sample.
  bool has_ended() const { return has_ended_; }

  /// Keeps a checksum of the samples that have been trained on in the checkpoints.
  Callback record_of_samples();
  /// Collective, after a resume: passes over the steps taken, and throws unless they had the same samples as before.
  void catch_up(const DataParallel& parallel);

 private:
  // This rank's samples for one step, and their place in the global batch.
  struct Contribution {
    std::vector<std::string> records;
    int64_t first = 0, total = 0;
  };

  std::optional<Lengths> wait_for_readers(const std::function<bool()>& should_stop);
  Contribution take_step(const Lengths& ready);

  Communicator world_;
  DataLoaderOptions options_;
  PipeReader reader_;
  int64_t samples_ = 0;
  bool has_ended_ = false;
  // Sums of the samples' checksums. The next step is loaded before a checkpoint is written, so the two differ.
  uint64_t checksum_of_loaded_ = 0, checksum_of_trained_ = 0;
};

}  // namespace paddle_dp::models
