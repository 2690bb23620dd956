#include "bindings/c/status.h"

#include <array>
#include <cstdio>

#include <paddle_dp/communicator.h>

namespace paddle_dp::c_api {
namespace {

thread_local std::array<char, 4096> last_message{};  // Of a fixed size, since the error may be a lack of memory.
thread_local int last_peer = -1;

int note(PaddleDpStatus status, const char* message, int peer = -1) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  last_peer = peer;
  return status;
}

}  // namespace

int status_of(const std::exception_ptr& error) noexcept try {
  if (error) std::rethrow_exception(error);
  return PADDLE_DP_OK;
} catch (const InvalidArgument& known) {
  return note(PADDLE_DP_INVALID_ARGUMENT, known.what());
} catch (const CommunicationError& known) {
  return note(PADDLE_DP_COMMUNICATION_ERROR, known.what(), known.peer());
} catch (const DeviceError& known) {
  return note(PADDLE_DP_DEVICE_ERROR, known.what());
} catch (const std::exception& other) {
  return note(PADDLE_DP_OTHER_ERROR, other.what());
} catch (...) {
  return note(PADDLE_DP_OTHER_ERROR, "a callback has thrown something that is no exception");
}

}  // namespace paddle_dp::c_api

const char* paddle_dp_error_message() { return paddle_dp::c_api::last_message.data(); }
int paddle_dp_error_peer() { return paddle_dp::c_api::last_peer; }
