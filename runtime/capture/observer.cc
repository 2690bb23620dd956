#include "runtime/capture/observer.h"

namespace paddle_dp::capture {
namespace {

thread_local Observer* observer_of_thread = nullptr;

}  // namespace

Observer::Pause::Pause() : paused_(std::exchange(observer_of_thread, nullptr)) {}
Observer::Pause::~Pause() { observer_of_thread = paused_; }

Observer::Observer() {
  observer_of_thread = this;
  ++detail::recording_threads;
}

Observer::~Observer() {
  observer_of_thread = nullptr;
  --detail::recording_threads;
}

Observer* Observer::of_this_thread() { return observer_of_thread; }

}  // namespace paddle_dp::capture
