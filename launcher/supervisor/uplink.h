#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "launcher/supervisor/line.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

/// Keeps talking to the coordinator on a thread of its own, so that neither a cut link holds up the ranks' output, nor
/// a blocked terminal makes this host look dead.
class Uplink {
 public:
  Uplink(std::unique_ptr<Line> line, int launchers);
  ~Uplink();

  /// Readable when `take` has orders.
  int descriptor() const { return wake_.get(); }

  /// Adds to the next report, and has it sent at once.
  void send(const wire::Report& news);

  std::string job_status() const { return line_->job_status(); }

  struct Inbox {
    std::vector<wire::Orders> orders;
    /// When the coordinator last answered, if it ever has.
    std::optional<Clock::time_point> last_heard;
    std::string master_name;
    bool broken = false;
    std::string refusal;
  };
  Inbox take();

 private:
  void talk();

  std::unique_ptr<Line> line_;
  Seconds period_;
  FileDescriptor wake_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  wire::Report report_;
  bool has_news_ = true;
  bool closing_ = false;
  Inbox inbox_;
  std::thread thread_;
};

}  // namespace paddle_dp::launcher
