#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <paddle_dp/programs/ctr/log_input.h>
#include <paddle_dp/programs/ctr/sample_reader.h>
#include <paddle_dp/random.h>

namespace paddle_dp::models {

/// Parses one rank's pipes, one after the other, on a thread of its own.
class PipeReader {
 public:
  struct Options {
    Labels labels = Labels::read;
    /// How many samples it keeps ready.
    int64_t ahead = 1;
    /// With `rng`, each sample that it gives is a random one of the next so many.
    int64_t window = 1;
    std::optional<Generator> rng{};
  };

  /// It gives the first `window` samples to `visit` before it returns.
  PipeReader(LogInput input, Schema schema, const Options& options, const std::function<void(const Sample&)>& visit);
  ~PipeReader();
  PipeReader(const PipeReader&) = delete;
  PipeReader& operator=(const PipeReader&) = delete;

  /// Waits until `ahead` samples are ready or the pipes have ended, and returns how many are; or nothing, after
  /// `patience`. Throws what parsing has.
  std::optional<int64_t> wait_for_samples(std::chrono::milliseconds patience);
  /// Of those that are ready, each as `append_sample` writes it.
  std::vector<std::string> take(int64_t count);

 private:
  const Sample* parse_next();
  void work();
  // False once nobody wants more.
  bool offer(std::string record);

  LogInput input_;
  const Schema schema_;
  Options options_;
  // Once the thread runs, these are its own.
  size_t next_text_ = 0;
  std::unique_ptr<SampleReader> reader_;
  Sample sample_;
  std::optional<bool> writes_minus_one_;  // For no click.
  std::deque<std::string> window_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // These are guarded by `mutex_`.
  std::deque<std::string> ready_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace paddle_dp::models
