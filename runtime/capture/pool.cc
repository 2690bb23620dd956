#include "runtime/capture/pool.h"

#include "runtime/base/log.h"

namespace paddle_dp::capture {

Pool::~Pool() try { allocator_.drop_pool(ticket_); } catch (const std::exception& error) {
  log_verbose(1, "the memory of replayed steps was not freed, as the card has failed: {}", error.what());
  return;
}

void Pool::back_off() {
  constexpr int64_t uses_that_pay = 32;
  pause_left_ = pause_ = uses_ < uses_that_pay ? std::max<int64_t>(2 * pause_, 1) : 0;
  block_ = {};
  uses_ = 0;
}

bool Pool::acquire(int64_t bytes) {
  if (block_.memory != nullptr && block_.bytes < bytes) {
    allocator_.drop_pool(ticket_);
    block_ = {};
  }
  if (block_.memory != nullptr && !allocator_.unpark(ticket_)) back_off();
  if (block_.memory == nullptr) {
    if (pause_left_-- > 0) return false;
    try {
      block_ = allocator_.allocate_pool(std::max<int64_t>(bytes, 1));
    } catch (const DeviceError& error) {
      log_verbose(1, "a step runs eagerly: {}", error.what());
      back_off();
      return false;
    }
  }
  ++uses_;
  return true;
}

}  // namespace paddle_dp::capture
