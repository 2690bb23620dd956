#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "launcher/membership.pb.h"
#include "launcher/supervisor/signals.h"
#include "runtime/base/settings.h"

// How launchers agree on the members of each generation: dynamic linear voting with ambiguous attempts (Yeger Lotem,
// Keidar and Dolev, PODC 1997). tests/protocol/membership.pml is a model of it.
//
// A leader proposes a view, which is *formed* once all its hosts have accepted it. A host accepts only a view that has
// a quorum of the last formed view, and of every later attempt that it knows of, since any of those may have been
// formed without its knowledge. Two groups that have no host in common cannot both have such a quorum.
//
// The dead do not count towards a quorum, but one may have accepted a view of the other side before it died. So a host
// accepts a view only once each host that it leaves out has seen the attempt, or has been silent for the timeout. And
// it vouches for a death only within the timeout of the last message of its own that the dead host has echoed. Whoever
// vouches therefore knows all that the dead host has accepted, and takes those attempts over.
namespace paddle_dp::launcher {

using HostId = uint64_t;
using HostIds = std::set<HostId>;

HostIds ids_of(const wire::View& view);

/// Whether `side` has more than half of the view's hosts that are not `dead`, or half with the first of them.
bool has_quorum(const wire::View& view, const HostIds& side, const HostIds& dead);

/// One launcher's part in the protocol. It neither waits nor sends, and is for one thread at a time.
class Membership {
 public:
  struct Rules {
    int fewest = 1, most = 1;
    /// Of silence. It must be the same on all hosts.
    Seconds timeout{10};
    /// How long the first view waits for more hosts than the fewest.
    Seconds last_call{3};
  };
  enum class Standing : uint8_t { present, silent, gone };

  Membership(const wire::Host& self, const Rules& rules, Clock::time_point now);

  /// The caller sets the fields that are no part of the protocol, and `master` and `has_left`.
  wire::Presence& own() { return own_; }
  const wire::Presence& own() const { return own_; }
  HostId id() const { return own_.host().id(); }
  /// What to send to `peer`, which is 0 while it is unknown.
  wire::Presence message_for(HostId peer, Clock::time_point now);

  void hear(const wire::Presence& presence, Clock::time_point now);
  /// Its process has ended: its host refuses connections to its port, or another launcher answers there.
  void note_gone(HostId peer, Clock::time_point now);
  /// This process has not run for a while, so the others' silence means nothing.
  void note_pause(Clock::time_point now);
  /// Draws the conclusions. Call it after any of the above, and as time passes.
  void advance(Clock::time_point now);

  /// If this launcher leads, and has a quorum: the hosts that the next view would have.
  const std::optional<wire::View>& candidate() const { return candidate_; }
  /// Takes the candidate, with the fields that are no part of the protocol. Does nothing if that is under way already.
  void propose(wire::View view, Clock::time_point now);

  /// The latest formed one. Its number is 0 before the first.
  const wire::View& view() const { return own_.formed(); }
  bool is_member() const { return ids_of(view()).contains(id()); }
  /// How often it has learnt that the others have gone on without it.
  int expulsions() const { return expulsions_; }
  /// No view without this launcher is formed before then, unless it has left or has seen the attempt.
  Clock::time_point lease_end(Clock::time_point now) const;

  Standing standing_of(HostId host) const;
  /// The last one; null if it has never been heard.
  const wire::Presence* presence_of(HostId host) const;
  /// Those of all that have been heard lately, or are in a view, and its own.
  std::vector<const wire::Presence*> presences() const;
  /// The launchers to stay connected with.
  std::vector<wire::Host> wanted_peers() const;
  /// Whether all who are present have echoed a message from after `time`.
  bool has_been_heard_since(Clock::time_point time) const;

 private:
  struct Peer {
    wire::Host host;
    std::optional<wire::Presence> presence;
    Clock::time_point known_since;
    /// Silence counts from here.
    Clock::time_point awaited_since;
    /// When this launcher sent the last message that the peer has echoed.
    std::optional<Clock::time_point> echoed;
    Standing standing = Standing::present;
    bool is_vouched_dead = false;
  };

  Peer& peer_for(const wire::Host& host, Clock::time_point now);
  void adopt_formed(const wire::View& view);
  void list_attempt(const wire::View& attempt);
  void bury(Peer& peer, bool vouches);
  void review_peers(Clock::time_point now);
  std::vector<const wire::Presence*> seniority() const;
  std::optional<wire::View> best_side() const;
  HostId leader() const;
  bool may_form_now(const wire::View& side, Clock::time_point now);
  void pledge(const wire::View& attempt, Clock::time_point now);
  void consider_leaders_attempt(Clock::time_point now);
  void keep_pledge();

  const Rules rules_;
  const Clock::time_point start_;
  wire::Presence own_;
  std::map<HostId, Peer> peers_;
  int64_t last_stamp_ = 0;
  int expulsions_ = 0;

  std::optional<wire::View> candidate_;
  std::optional<Clock::time_point> enough_since_, last_stranded_;
  /// The attempt that it has listed last as one to accept, and when.
  std::optional<wire::View> pledged_;
  Clock::time_point pledge_time_;
};

}  // namespace paddle_dp::launcher
