#include "executor/snapshot/snapshots.h"

#include <cstdio>
#include <iostream>
#include <mutex>
#include <thread>

#include "executor/checkpoint/checkpointer.h"
#include "executor/checkpoint/stored_weights.h"
#include "executor/parallel/replica.h"
#include "executor/snapshot/whole_snapshot.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/range.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

// Every generation runs the same program, so it numbers its runs alike, and gives each the same area.
struct Runs {
  std::mutex mutex;
  int64_t opened = 0;
  std::array<bool, Area::count> area_is_taken{};

  int free_area() const { return static_cast<int>(std::ranges::find(area_is_taken, false) - area_is_taken.begin()); }
} program_runs;

// Collective.
const RestartMemory* memory_of_all_launchers(const Communicator& world) {
  if (settings().restart_memory.empty()) return nullptr;
  const RestartMemory* memory = RestartMemory::of_launcher();
  const bool spans_job = memory != nullptr && memory->notices().world_size == world.size();
  return sum_over_ranks(world, int64_t{spans_job ? 1 : 0}) == world.size() ? memory : nullptr;
}

// Collective. Under `ulimit -f`, a launcher has only the notices.
bool all_have_room(const Communicator& world, const RestartNotices& notices) {
  return sum_over_ranks(world, int64_t{notices.has_room ? 1 : 0}) == world.size();
}

// A program that saves only when it chooses to may not be able to go on from any other step.
bool wants_snapshots(const CheckpointOptions& options) {
  return options.in_memory.value_or(!options.folder.empty() && (options.every > 0 || options.on_signals));
}

Range overlap_of(Range a, Range b) {
  const int64_t first = std::max(a.first, b.first);
  return {first, std::max<int64_t>(std::min(a.first + a.length, b.first + b.length) - first, 0)};
}

}  // namespace

std::unique_ptr<Snapshots> Snapshots::open(Replica& replica) {
  if (!wants_snapshots(replica.saving)) return nullptr;
  const RestartMemory* memory = memory_of_all_launchers(replica.world);
  const std::scoped_lock lock(program_runs.mutex);
  if (memory == nullptr || program_runs.free_area() == Area::count) return nullptr;
  const RestartNotices& notices = memory->notices();
  const bool has_room = all_have_room(replica.world, notices);
  if (!has_room && !notices.is_elastic()) return nullptr;
  require(
      (has_room && notices.snapshot_every > 0) || !replica.saving.folder.empty(),
      "an elastic job needs a checkpoint folder if it keeps no snapshots, as under --snapshot_every 0 or ulimit -f");
  return std::make_unique<Snapshots>(replica, *memory, has_room ? program_runs.free_area() : -1);
}

std::optional<StoredWeights> open_snapshot_weights(const Communicator& world) {
  const RestartMemory* memory = memory_of_all_launchers(world);
  const std::scoped_lock lock(program_runs.mutex);
  if (memory == nullptr || program_runs.free_area() == Area::count || !all_have_room(world, memory->notices()))
    return std::nullopt;
  const Area area(*memory, program_runs.free_area(), HostRing::of(world, memory->notices(), false).holder);
  const std::optional<StoredState> state = find_snapshot(world, area, program_runs.opened + 1).state;
  if (!state) return std::nullopt;
  const auto& metadata = state->manifest.metadata();
  return StoredWeights{state->tensors.below("model/"), {metadata.begin(), metadata.end()}};
}

Snapshots::Snapshots(Replica& replica, const RestartMemory& memory, int area_number)
    : replica_(replica),
      notices_(memory.notices()),
      world_(replica.world.split(0)),
      area_number_(area_number),
      run_(++program_runs.opened),
      ring_(HostRing::of(world_, notices_, false)),
      area_(memory, area_number, ring_.holder),
      is_keeping_(area_number >= 0 && notices_.snapshot_every > 0),
      has_logbook_(area_number >= 0),
      series_(notices_.generation * 2) {
  if (area_number_ >= 0) {
    for (const int bank : {0, 1}) shelves_.emplace_back(area_, bank);
    program_runs.area_is_taken[area_number_] = true;
  }
  if (notices_.is_elastic()) signals_.emplace();
  notices_.hands_over = true;
  notices_.has_checkpoint_folder = !replica.saving.folder.empty();
}

Snapshots::~Snapshots() {
  const std::scoped_lock lock(program_runs.mutex);
  if (area_number_ >= 0) program_runs.area_is_taken[area_number_] = false;
}

bool Snapshots::resume() {
  if (!is_keeping_) return false;
  const FoundSnapshot found = find_snapshot(world_, area_, run_);
  is_keeping_ = has_logbook_ = !found.is_of_later_run;
  bank_ = found.free_bank;
  if (found.state) {
    restore_run(replica_, *found.state);
    replica_.resumed_from = found.state->path;
    resumed_ = found.state;
  } else if (is_keeping_ && notices_.is_elastic() && !found.was_discarded) {
    const int64_t kept =
        std::ranges::max(number_of_each_rank(world_, notices_.kept_run == run_ ? +notices_.kept_step : 0));
    if (kept > 0) {
      missing_ = fmt::format("the state after step {} has been lost with the hosts that held {}", kept,
                             found.missing.empty() ? "it" : found.missing + ", and their copies");
    }
  }
  return found.state.has_value();
}

void Snapshots::begin() {
  if (!missing_.empty() && !replica_.resumes_an_epoch) {
    notices_.state_is_lost = true;
    wait_until_all_know(world_);
    fail<Error>(
        "{}, and there is no checkpoint. With --checkpoint-dir, a job also outlasts the loss of several hosts at once",
        missing_);
  }
  if (!missing_.empty() && world_.rank() == 0) log_warning("{}; going back to the checkpoint", missing_);
  if (has_logbook_) logbook.emplace(world_, notices_, area_, ring_.holder == 0, run_, replica_.steps_taken);
}

// A snapshot is taken as a step opens, so whatever the program does on its way to that step is in it already.
void Snapshots::undo_edits_since_resuming() {
  const std::optional<StoredState> state = std::exchange(resumed_, std::nullopt);
  if (!state || sum_over_ranks(world_, int64_t{replica_.has_edited_model() ? 1 : 0}) == 0) return;
  auto of_the_loop = std::tie(replica_.position, replica_.resumes_an_epoch, replica_.settings);
  const std::tuple<DataPosition, bool, NamedValues> as_they_are = of_the_loop;
  restore_run(replica_, *state);
  of_the_loop = as_they_are;
}

void Snapshots::discard() {
  if (!is_keeping_) return;
  finish_receiving();
  shelves_[0].begin(run_, Shelf::discarded);
  shelves_[1].clear();
  is_keeping_ = false;
}

bool Snapshots::is_leaving() {
  if (signals_ && signals_->take_sigterm()) notices_.is_leaving = true;
  return notices_.is_leaving;
}

bool Snapshots::wants_change() { return (is_leaving() || notices_.wants_change) && is_between_steps(); }

bool Snapshots::is_between_steps() const {
  return std::ranges::none_of(replica_.companions, &Replica::open_step, &Companion::replica);
}

void Snapshots::hand_over() {
  finish_receiving();
  HostRing ring = HostRing::of(world_, notices_, notices_.is_leaving);
  const bool any_leaves = std::ranges::count(ring.leaves, true) > 0;
  const bool may_leave = ring.leaves[ring.rank] && ring.buddies[ring.rank] >= 0;
  if (!ring_.outlasts(ring)) begin_series(std::move(ring));
  taken_step_ = -1;  // The program may have gone on to the next epoch since.
  take(true);
  finish_receiving();
  barrier(world_);
  confirm();
  const bool saves = sum_over_ranks(world_, int64_t{notices_.wants_checkpoint || any_leaves || !is_keeping_}) > 0;
  if (saves && replica_.checkpoints) replica_.checkpoints->save();
  if (replica_.checkpoints) replica_.checkpoints->finish_write();
  std::cout.flush();
  std::fflush(nullptr);
  notices_.may_leave = may_leave;
  notices_.has_saved = saves;
  ++notices_.parked;
  std::this_thread::sleep_for(settings().timeout);
  fail<Error>("the launcher has asked the ranks to hand over, but has not ended them");
}

void Snapshots::take(bool is_wanted) {
  const int64_t step = replica_.steps_taken;
  if (!is_keeping_ || step == 0 || step == taken_step_ || !is_between_steps()) return;
  // A restart must meet the same run of bad steps again, or it would never count five.
  const bool is_due = (number_ == 0 || step % notices_.snapshot_every == 0) && replica_.non_finite_steps.count() == 0;
  if (is_due || is_wanted) take_now();
}

void Snapshots::take_now() {
  finish_receiving();
  const TrainingState state = list_state(replica_);
  const auto [own, common] = planner_.plan(state, ring_);
  const int64_t bytes = own.bytes() + common.bytes();
  // This also tells each rank that all have the last snapshot.
  const std::vector<int64_t> bytes_of_ranks = number_of_each_rank(world_, has_room_for(bytes) ? own.bytes() : -1);
  if (const auto lacking = std::ranges::find(bytes_of_ranks, -1); lacking != bytes_of_ranks.end())
    return give_up(static_cast<int>(lacking - bytes_of_ranks.begin()));
  confirm();
  number_ == 0 ? shelf().begin(run_, series_) : shelf().settle(number_);

  const Tensor room = shelf().open(++number_, Shelf::Owner::self, bytes);
  own.write(room.data<std::byte>());
  send(room, bytes_of_ranks);
  common.write(room.data<std::byte>() + own.bytes());
  shelf().seal(number_, Shelf::Owner::self);
  taken_step_ = replica_.steps_taken;
}

// A rank's guests lie one after the other. Each call moves a window of that, so that the back ends stage little.
void Snapshots::send(const Tensor& own, const std::vector<int64_t>& bytes_of_ranks) {
  constexpr int64_t window = 4 << 20;
  std::vector<int64_t> guest_bytes(world_.size());
  std::vector<Range> places(world_.size());
  for (int rank = 0; rank < world_.size(); ++rank) {
    if (ring_.buddies[rank] < 0) continue;
    int64_t& filled = guest_bytes[ring_.buddies[rank]];
    places[rank] = {std::exchange(filled, filled + bytes_of_ranks[rank]), bytes_of_ranks[rank]};
  }
  const Tensor guests = shelf().open(number_, Shelf::Owner::guests, guest_bytes[ring_.rank]);
  for (int64_t start = 0; start < std::ranges::max(guest_bytes); start += window) {
    Lengths sent(world_.size()), received(world_.size());
    const Range out = overlap_of(places[ring_.rank], {start, window});
    const Range in = overlap_of({0, guests.numel()}, {start, window});
    if (out.length > 0) sent[ring_.buddies[ring_.rank]] = out.length;
    for (int rank = 0; rank < world_.size(); ++rank) {
      if (ring_.buddies[rank] == ring_.rank) received[rank] = overlap_of(places[rank], {start, window}).length;
    }
    receiving_.push_back(
        start_all_to_all(world_, own.slice(0, out.length > 0 ? out.first - places[ring_.rank].first : 0, out.length),
                         guests.slice(0, in.length > 0 ? in.first : 0, in.length), sent, received));
  }
}

void Snapshots::finish_receiving() {
  if (receiving_.empty()) return;
  for (const Work& work : std::exchange(receiving_, {})) work.wait();
  shelf().seal(number_, Shelf::Owner::guests);
}

// Once all ranks have the last snapshot, the series before it can go.
void Snapshots::confirm() {
  if (!is_keeping_ || number_ == 0) return;
  if (shelves_[1 - bank_].run() != 0) shelves_[1 - bank_].clear();
  if (taken_step_ < 0 || notices_.kept_run > run_) return;
  notices_.kept_step = taken_step_;
  notices_.kept_run = run_;
}

// All ranks have the last snapshot.
void Snapshots::begin_series(HostRing ring) {
  ring_ = std::move(ring);
  planner_ = {};
  if (std::exchange(number_, 0) == 0) return;
  bank_ = 1 - bank_;
  ++series_;
}

// Each byte takes two slots, or a slot and a base, and as much again at a buddy. The host's other ranks grow alike.
bool Snapshots::has_room_for(int64_t bytes) {
  const int64_t growth = bytes - bytes_with_room_;
  if (growth < (8 << 20)) return true;
  bytes_with_room_ = bytes;
  const int copies = ring_.buddies[ring_.rank] < 0 ? 2 : 4;
  return growth * copies * world_.local_size() < available_memory() / 10 * 8;
}

void Snapshots::give_up(int short_rank) {
  const std::string trouble = fmt::format("the host of rank {} has too little memory for snapshots", short_rank);
  wait_until_all_know(world_);
  require<DeviceError>(!notices_.is_elastic() || replica_.checkpoints != nullptr,
                       "{}; with --checkpoint-dir, an elastic job can do without", trouble);
  if (world_.rank() == 0) log_warning("{}, so a restart will go back to the last checkpoint, if there is one", trouble);
  is_keeping_ = false;
  for (Shelf& shelf : shelves_) shelf.clear();
}

}  // namespace paddle_dp
