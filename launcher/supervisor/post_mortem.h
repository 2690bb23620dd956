#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/control.pb.h"
#include "launcher/supervisor/signals.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {

/// A wait status as a shell reports it: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

/// Such as "SIGTERM".
std::string signal_name(int signal);

/// Such as "exited with status 7".
std::string how_it_ended(int wait_status);

wire::Verdict make_verdict(int status, const std::string& text);

/// The cause alone, of a verdict's text.
std::string headline_of(const std::string& text);

/// Everything that went wrong in one attempt, and which of it was the cause.
class PostMortem {
 public:
  /// A rank that ended with a status other than 0.
  void add_failure(const wire::RankEnd& end, const std::string& host, Clock::time_point when);
  /// A launcher that is gone or silent. Only the first counts.
  void add_lost_host(const std::string& account, Clock::time_point last_heard);

  bool empty() const { return failures_.empty() && !lost_host_; }
  bool lost_a_host() const { return lost_host_.has_value(); }

  /// Whether every failure so far only blames a peer, so that the cause is still to come.
  bool cause_is_pending() const;

  /// After the first failure the other ranks get this long to fail by themselves, with their own messages. They get
  /// longer while the cause is pending, since it may be busy printing a stack.
  Seconds settling_time() const { return Seconds(cause_is_pending() ? 2 : 0.5); }

  /// Null without a failure, or if the lost host came first.
  const wire::RankEnd* cause() const;
  /// The cause with its status and last lines, and apart from it the ranks that followed.
  wire::Verdict verdict() const;

 private:
  struct Failure {
    wire::RankEnd end;
    std::string host;
    Clock::time_point when;
    bool blames_peer;
  };
  struct LostHost {
    std::string account;
    Clock::time_point last_heard;
  };

  const Failure* first_real_failure() const;

  std::vector<Failure> failures_;
  std::optional<LostHost> lost_host_;
};

}  // namespace paddle_dp::launcher
