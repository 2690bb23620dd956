#pragma once

#include <string>
#include <vector>

#include "launcher/elastic/membership.h"
#include "launcher/plan/cluster.h"

namespace paddle_dp::launcher {

/// Such as "host gpu07 (pid 4711)". Several launchers may share a host.
std::string name_host(const wire::Host& host);

/// What the members of the current view say of its generation, taken together.
struct Survey {
  explicit Survey(const Membership& membership);

  /// The members that have spoken of this view, also those that are gone since.
  std::vector<std::pair<const wire::Host*, const wire::Run*>> runs;
  /// A sentence for each member that is dead or silent, and for each that has left or wants to.
  Words losses, farewells;
  /// The launchers that are in reach, and would like to be members.
  std::vector<const wire::Host*> waiting;
  /// The generation cannot go on: a member is missing or has given up, or a later view may have been formed.
  bool is_broken = false;
  bool wants_change = false;
  bool all_parked = true, all_succeeded = true, all_ended = true, all_leave = true;
  bool has_started = false, has_resumed = false, state_is_lost = false;
  wire::Keeping keeping;
  /// The furthest that a rank has opened.
  int64_t step = 0;
};

/// The launcher whose verdict on the job counts for this one, if any has given one.
const wire::Presence* judge_of(const Membership& membership);

/// What keeps a launcher from being in, or beside, a job that can run.
struct Wait {
  /// Empty if nothing does.
  std::string reason;
  /// Whether no other message has said so.
  bool is_news = false;
  /// All other members have ended, so only a later view that this launcher has missed could take it in.
  bool is_hopeless = false;
};
Wait wait_of(const Membership& membership, const Cluster& cluster);

/// The announcement of a view that has just been formed.
std::string describe_view(const wire::View& view, int fewest);

/// What `paddle-launch --status` prints, without the list of changes.
std::string elastic_status(const Membership& membership, const Options& options, const Cluster& cluster);

}  // namespace paddle_dp::launcher
