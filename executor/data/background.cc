#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include <paddle_dp/data.h>
#include <paddle_dp/trace.h>

#include "executor/data/upload.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Keeps `depth` calls of the source ordered ahead of the caller.
class BackgroundFetcher {
 public:
  BackgroundFetcher(BatchSource source, int depth, std::optional<Device> device)
      : source_(std::move(source)), device_(device) {
    for (int i = 0; i < depth; ++i) order();
  }

  std::vector<Batch> next() {
    std::future<Upload> oldest = std::move(ordered_.front());
    ordered_.pop_front();
    order();
    const RecordEvent waiting("await prefetch", EventType::loading);
    return oldest.get().finish();
  }

 private:
  using Fetch = std::packaged_task<Upload()>;

  void order() {
    Fetch fetch([this] { return Upload(source_(), device_); });
    ordered_.push_back(fetch.get_future());
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(fetch));
    changed_.notify_one();
  }

  void work(const std::stop_token& stop) {
    set_cpu_threads(1);  // The trainer's kernels have the cores.
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
      Fetch fetch = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      RecordEvent loading("prefetch", EventType::loading);
      fetch();
      loading.end();
      lock.lock();
    }
  }

  BatchSource source_;
  std::optional<Device> device_;
  std::deque<std::future<Upload>> ordered_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Fetch> waiting_;  // Guarded by `mutex_`.
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace

BatchSource in_background(BatchSource source, int depth) {
  return in_background(std::move(source), depth, std::nullopt);
}

BatchSource in_background(BatchSource source, int depth, std::optional<Device> device) {
  require(depth >= 1, "in_background: the depth must be at least 1, not {}", depth);
  return [fetcher = std::make_shared<BackgroundFetcher>(std::move(source), depth, device)] { return fetcher->next(); };
}

}  // namespace paddle_dp
