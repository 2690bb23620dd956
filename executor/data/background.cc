#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include <paddle_dp/data.h>
#include <paddle_dp/trace.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Keeps `depth` calls of the source ordered ahead of the caller.
class BackgroundFetcher {
 public:
  BackgroundFetcher(BatchSource source, int depth) : source_(std::move(source)) {
    for (int i = 0; i < depth; ++i) order();
  }

  std::vector<Batch> next() {
    std::future<std::vector<Batch>> oldest = std::move(ordered_.front());
    ordered_.pop_front();
    order();
    const RecordEvent waiting("await prefetch", EventType::loading);
    return oldest.get();
  }

 private:
  using Fetch = std::packaged_task<std::vector<Batch>()>;

  void order() {
    Fetch fetch(std::ref(source_));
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
  std::deque<std::future<std::vector<Batch>>> ordered_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Fetch> waiting_;  // Guarded by `mutex_`.
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace

BatchSource in_background(BatchSource source, int depth) {
  require(depth >= 1, "in_background: the depth must be at least 1, not {}", depth);
  return [fetcher = std::make_shared<BackgroundFetcher>(std::move(source), depth)] { return fetcher->next(); };
}

}  // namespace paddle_dp
