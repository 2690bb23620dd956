#pragma once

#include <variant>

#include "launcher/elastic/survey.h"
#include "launcher/supervisor/post_mortem.h"

namespace paddle_dp::launcher {

/// Whether a rank's failure looks like its host's or its network's, and not like an error in the program.
bool is_fault_of_host(const wire::RankEnd& end);

/// The failures of one generation's ranks on all hosts, each from when it first became known.
class Failures {
 public:
  void note(const Survey& survey);

  const PostMortem& post_mortem() const { return post_mortem_; }
  /// Whether the other ranks have had their time to fail by themselves, so that the cause is known.
  bool have_settled(bool hands_over) const;
  /// The host of the cause; 0 without a failure.
  HostId host_of_cause() const;

 private:
  PostMortem post_mortem_;
  std::map<int, HostId> host_of_rank_;
  Clock::time_point first_;
};

/// For the leader: the view that follows the current one, or the end of the job, or neither for now.
std::variant<std::monostate, wire::View, wire::Verdict> decide_succession(const Membership& membership,
                                                                          const Survey& survey,
                                                                          const Failures& failures,
                                                                          const Options& options, int fewest);

}  // namespace paddle_dp::launcher
