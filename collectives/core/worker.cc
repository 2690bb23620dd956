#include "collectives/core/worker.h"

namespace paddle_dp {

Worker::~Worker() {
  if (!thread_.joinable()) return;
  post({});
  thread_.join();
}

void Worker::post(std::function<void()> job) {
  if (!thread_.joinable()) thread_ = std::thread(&Worker::serve, this);
  ++unfinished_;
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  posted_.notify_one();
}

void Worker::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return !jobs_.empty(); });
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    if (!job) return;
    job();
    job = {};
    --unfinished_;
    unfinished_.notify_all();
  }
}

}  // namespace paddle_dp
