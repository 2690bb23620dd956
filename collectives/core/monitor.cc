#include "collectives/core/monitor.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {

// Zeroed memory is a valid board.
struct alignas(128) Monitor::Board {
  std::atomic<int> reporter;  // One more than the local rank whose seat holds the first failure.
  // News of other hosts, from the leader. A rank is stored plus one, after the fields that go with it.
  alignas(128) std::atomic<int> slowest_rank;
  std::atomic<int64_t> slowest_progress;
  std::atomic<bool> slowest_is_waiting;
  std::atomic<Clock::rep> slowest_posted;
  std::atomic<int> departed_rank;
  std::atomic<int64_t> departed_progress;
  std::atomic<bool> departed_orderly;
};

// Written by its rank alone, so that one that dies halfway through a report blocks no other.
struct alignas(128) Monitor::Seat {
  std::atomic<int64_t> progress;
  std::atomic<Clock::rep> last_check;
  std::atomic<bool> left;
  std::atomic<bool> reporting;
  int peer;
  std::array<char, 4000> cause;
};

namespace {

flock seat_lock(int local_rank) { return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = local_rank, .l_len = 1}; }

Seconds duration_or(std::optional<Seconds> given, const char* name, Seconds standard) {
  require(!given || given->count() > 0, "CommunicatorOptions::{} must be above 0 s", name);
  return given.value_or(standard);
}

}  // namespace

int64_t Monitor::board_bytes(int local_size) { return sizeof(Board) + local_size * sizeof(Seat); }

Monitor::Monitor(Topology topology, std::shared_ptr<Segment> board, Activity& activity,
                 const CommunicatorOptions& options)
    : topology_(std::move(topology)),
      segment_(std::move(board)),
      board_(reinterpret_cast<Board*>(segment_->data())),
      activity_(activity),
      timeout_(duration_or(options.timeout, "timeout", settings().timeout)),
      stall_warning_(duration_or(options.stall_warning, "stall_warning", settings().stall_warning)),
      is_interrupted_(options.is_interrupted) {
  // A process's lock, which a forked child does not inherit.
  flock lock = seat_lock(topology_.local_rank);
  if (fcntl(segment_->descriptor(), F_SETLK, &lock) != 0) fail_with_errno("cannot lock shared memory");
}

Monitor::Seat& Monitor::seat(int local_rank) const { return reinterpret_cast<Seat*>(board_ + 1)[local_rank]; }

void Monitor::begin(const Fingerprint& call) {
  call_ = call;
  if (board_->reporter.load(std::memory_order_relaxed) != 0) raise({});
  seat(topology_.local_rank).progress.store(++progress_, std::memory_order_relaxed);
}

void Monitor::end() { seat(topology_.local_rank).progress.store(++progress_, std::memory_order_relaxed); }

int64_t Monitor::progress() const { return seat(topology_.local_rank).progress; }

void Monitor::leave() { seat(topology_.local_rank).left = true; }

void Monitor::check(Wait& wait, int awaited) {
  heed_interruption();
  if (board_->reporter != 0) raise({});
  if (const std::optional<Departure> gone = departure(); gone && gone->position.progress <= progress_) {
    const int peer = gone->position.rank;
    raise({peer, fmt::format("{} {}", topology_.describe(peer),
                             gone->orderly ? "has left without making this call" : "has died or exited")});
  }
  seat(topology_.local_rank).last_check = Clock::now().time_since_epoch().count();
  const int peer = blame(awaited);
  activity_.wait_for(peer);
  const std::string name = topology_.describe(peer);
  if (const std::optional<std::string> how_long = overdue(wait, call_, name))
    raise({peer, fmt::format("{} is stuck: it has kept {}", name, *how_long)});
}

std::optional<std::string> Monitor::overdue(Wait& wait, const Fingerprint& call, const std::string& awaited) const {
  const Seconds waited = Clock::now() - wait.since;
  if (waited >= timeout_) {
    return fmt::format(
        "{} waiting for {:g} s, {}", to_string(call), timeout_.count(),
        timeout_ == settings().timeout ? "the limit that PADDLE_DP_TIMEOUT sets" : "the group's timeout");
  }
  if (waited >= stall_warning_ * (int64_t{1} << wait.warnings)) {
    ++wait.warnings;
    log_warning("{} has waited {:.1f} s for {}, and fails at {:g} s", to_string(call), waited.count(), awaited,
                timeout_.count());
  }
  return std::nullopt;
}

void Monitor::heed_interruption() {
  if (is_interrupted_ && is_interrupted_())
    report({topology_.rank, topology_.describe(topology_.rank) + " was interrupted"});
}

int Monitor::blame(int awaited) const {
  Position slowest{awaited, progress_, true};
  if (const Position here = slowest_here(); here.is_behind(slowest)) slowest = here;
  const Position elsewhere{board_->slowest_rank - 1, board_->slowest_progress, board_->slowest_is_waiting};
  // A leader that has stopped posts no more, and what it posted last would blame a rank that has long moved on.
  const bool is_fresh = board_->slowest_posted > (Clock::now() - 20 * interval).time_since_epoch().count();
  const bool is_news = is_fresh && elsewhere.rank >= 0 && topology_.host_of[elsewhere.rank] != topology_.host();
  return is_news && slowest.progress >= progress_ && elsewhere.is_behind(slowest) ? elsewhere.rank : slowest.rank;
}

CommunicationError Monitor::error_in(const Fingerprint& call, const Failure& failure) {
  report(failure);
  const Failure first = this->failure().value_or(failure);
  return {fmt::format("rank {}: {}: {}", topology_.number_of(topology_.rank), name_of(call), first.cause),
          topology_.rank, first.peer};
}

void Monitor::raise(const Failure& failure) { throw error_in(call_, failure); }

void Monitor::raise_disagreement(int rank, const Fingerprint& call, int peer, const Fingerprint& peer_call) {
  raise({peer, fmt::format("the ranks disagree: {} calls {}, but {} calls {}", topology_.describe(rank),
                           to_string(call), topology_.describe(peer), to_string(peer_call))});
}

void Monitor::report(const Failure& failure) {
  Seat& own = seat(topology_.local_rank);
  if (board_->reporter != 0 || own.reporting.exchange(true)) return;
  own.peer = failure.peer;
  failure.cause.copy(own.cause.data(), own.cause.size() - 1);
  int nobody = 0;
  board_->reporter.compare_exchange_strong(nobody, topology_.local_rank + 1);
}

std::optional<Failure> Monitor::failure() const {
  const int reporter = board_->reporter;
  if (reporter == 0) return std::nullopt;
  return Failure{seat(reporter - 1).peer, seat(reporter - 1).cause.data()};
}

Position Monitor::slowest_here() const {
  const Clock::rep lately = (Clock::now() - 10 * interval).time_since_epoch().count();
  Position slowest{.progress = INT64_MAX};
  for (int local = 0; local < topology_.local_size(); ++local) {
    const Position position{topology_.local_ranks()[local], seat(local).progress, seat(local).last_check > lately};
    if (position.is_behind(slowest)) slowest = position;
  }
  return slowest;
}

std::optional<Departure> Monitor::departure_of(int rank) const {
  if (topology_.host_of[rank] != topology_.host()) {
    if (board_->departed_rank - 1 != rank) return std::nullopt;
    return Departure{{rank, board_->departed_progress}, board_->departed_orderly};
  }
  const std::vector<int>& here = topology_.local_ranks();
  const auto local = static_cast<int>(std::ranges::lower_bound(here, rank) - here.begin());
  // This form of the query also sees the locks of this process.
  flock lock = seat_lock(local);
  const bool ended = fcntl(segment_->descriptor(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
  const bool left = seat(local).left;
  if (!ended && !left) return std::nullopt;
  return Departure{{rank, seat(local).progress}, left};
}

std::optional<Departure> Monitor::departure_here() const {
  std::optional<Departure> earliest;
  for (const int rank : topology_.local_ranks()) {
    const std::optional<Departure> gone = departure_of(rank);
    if (gone && (!earliest || gone->position.progress < earliest->position.progress)) earliest = gone;
  }
  return earliest;
}

std::optional<Departure> Monitor::departure() const {
  const std::optional<Departure> here = departure_here();
  const int rank = board_->departed_rank - 1;
  if (rank < 0 || (here && here->position.progress <= board_->departed_progress)) return here;
  return Departure{{rank, board_->departed_progress}, board_->departed_orderly};
}

void Monitor::post_slowest(Position position) {
  board_->slowest_progress = position.progress;
  board_->slowest_is_waiting = position.is_waiting;
  board_->slowest_posted = Clock::now().time_since_epoch().count();
  board_->slowest_rank = position.rank + 1;
}

void Monitor::post_departure(Departure departure) {
  board_->departed_progress = departure.position.progress;
  board_->departed_orderly = departure.orderly;
  board_->departed_rank = departure.position.rank + 1;
}

}  // namespace paddle_dp
