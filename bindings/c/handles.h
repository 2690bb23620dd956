#pragma once

#include <mutex>
#include <optional>
#include <string>

#include <paddle_dp/c_api.h>
#include <paddle_dp/collectives.h>

struct PaddleDpCommunicator {
  const paddle_dp::Communicator world;
  const std::string backend = world.backend();
  std::recursive_mutex mutex{};  ///< Threads of other languages may share a handle, and then take turns.
  bool is_in_call = false;
};

struct PaddleDpWork {
  paddle_dp::Work work;
  paddle_dp::Device device;
};

namespace paddle_dp::c_api {

/// Holds a communicator for one collective.
class Turn {
 public:
  explicit Turn(PaddleDpCommunicator* handle);
  ~Turn() { handle_.is_in_call = false; }

  const Communicator& world() const { return handle_.world; }

 private:
  PaddleDpCommunicator& handle_;
  std::unique_lock<std::recursive_mutex> lock_;
};

/// Orders what follows with this thread's stream, if `device` is a card.
std::optional<OnStream> on_callers_stream(Device device);

}  // namespace paddle_dp::c_api
