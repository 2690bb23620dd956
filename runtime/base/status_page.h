#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "runtime/base/launcher_memory.h"

namespace paddle_dp {

/// What a rank is doing, in memory that its launcher shares. So it can be read when the rank hangs, is stopped or has
/// died. The rank only stores and the launcher only loads; a call that is read while it changes may be a mix of two.
struct StatusPage {
  /// The latest collective of one of the rank's groups.
  struct alignas(64) Call {
    enum class State : uint8_t { unused, none_yet, pending, done };
    std::atomic<State> state;
    /// The job's rank that it has been waiting for, plus one. It is 0 until a wait has grown long.
    int awaited;
    uint32_t sequence;
    int64_t bytes;
    std::array<char, 24> name;
  };

  std::atomic<int> pid;  ///< Of the process that uses the library, which may be a child of the one that was started.
  std::atomic<int64_t> step;
  std::atomic<bool> joining;
  /// It has been told of a failure that another rank has caused.
  std::atomic<bool> blames_peer;
  /// Its card's driver has reported a fault of the hardware.
  std::atomic<bool> blames_card;
  std::atomic<int> latest_call;  ///< Its place in `calls`.
  std::array<Call, 32> calls;
};

/// The page that `PADDLE_DP_STATUS_PAGE` names, or else one that nobody reads.
StatusPage& own_status_page();

/// The launcher's side of a page.
class SharedStatusPage {
 public:
  SharedStatusPage();

  const StatusPage& operator*() const { return *page_; }
  /// For `PADDLE_DP_STATUS_PAGE`.
  std::string path() const { return memory_.path(); }

 private:
  LauncherMemory memory_;
  std::shared_ptr<const StatusPage> page_;
};

}  // namespace paddle_dp
