#include "executor/snapshot/logbook.h"

#include <cstring>

#include "executor/state/agreement.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

using std::chrono::steady_clock;

constexpr int logbook_bank = 2;

struct StepRecord {
  int64_t step, samples;
  double loss_sum, loss_count, seconds;
};

struct ResizeRecord {
  int64_t step, world_size, lost_steps;
  double stall_seconds;
  decltype(RestartNotices::cause) cause;

  Resize as_resize() const { return {step, static_cast<int>(world_size), lost_steps, stall_seconds, cause.data()}; }
};

}  // namespace

// A record is counted once it has been written.
struct Logbook::Header {
  std::atomic<int64_t> run, steps, resizes;
  // These outlast the generations that commit nothing.
  int64_t last_committed_step;
  steady_clock::time_point last_commit;
};

template <class Record>
std::vector<Record> Logbook::longest_copy(Region& region, int64_t count) const {
  const std::vector<int64_t> counts = number_of_each_rank(world_, count);
  const auto root = static_cast<int>(std::ranges::max_element(counts) - counts.begin());
  std::vector<Record> records(counts[root]);
  const int64_t bytes = counts[root] * int64_t{sizeof(Record)};
  if (world_.rank() == root && bytes > 0) std::memcpy(records.data(), region.reach(bytes), bytes);
  broadcast(world_, Tensor::wrap(records.data(), {bytes}, uint8), root);
  if (writes_ && bytes > 0) std::memcpy(region.reach(bytes), records.data(), bytes);
  return records;
}

template <class Record>
void Logbook::append(Region& region, std::atomic<int64_t>& count, const Record& record) const {
  std::memcpy(region.reach((count + 1) * int64_t{sizeof record}) + count * sizeof record, &record, sizeof record);
  ++count;
}

Logbook::Logbook(const Communicator& world, RestartNotices& notices, const Area& area, bool writes, int64_t run,
                 int64_t step)
    : world_(world),
      notices_(notices),
      writes_(writes),
      header_region_(area.region(logbook_bank, 0)),
      step_region_(area.region(logbook_bank, 1)),
      resize_region_(area.region(logbook_bank, 2)),
      header_(reinterpret_cast<Header*>(header_region_.reach(sizeof(Header)))) {
  if (writes_ && header_->run != run) {
    area.clear(logbook_bank);
    header_->run = run;
  }
  // Each host has only its own clock, and one that has just come has seen no commit.
  const bool has_seen_one = header_->last_committed_step > 0;
  const steady_clock::time_point now = steady_clock::now();
  const auto [last_step, minus_time_since] = std::ranges::max(value_of_each_rank(
      world_, std::array{header_->last_committed_step, has_seen_one ? (header_->last_commit - now).count() : 0}));
  stalled_since_ = now + steady_clock::duration(minus_time_since);
  if (last_step > 0) pending_ = {step, world.size(), std::max<int64_t>(last_step - step, 0)};

  for (const ResizeRecord& record : longest_copy<ResizeRecord>(resize_region_, header_->resizes))
    resizes_.push_back(record.as_resize());
  for (const StepRecord& record : longest_copy<StepRecord>(step_region_, header_->steps)) {
    if (record.step > step) break;
    earlier_steps_.push_back(
        {.loss = {record.loss_sum, record.loss_count}, .samples = record.samples, .seconds = record.seconds});
  }
  if (!writes_) return;
  header_->last_commit = stalled_since_;
  header_->last_committed_step = last_step;
  header_->steps = std::ssize(earlier_steps_);
  header_->resizes = std::ssize(resizes_);
}

void Logbook::add_step(int64_t step, const StepResult& result) {
  end_stall();
  if (!writes_) return;
  append(step_region_, header_->steps,
         StepRecord{step, result.samples, result.loss.sum, result.loss.count, result.seconds});
  header_->last_commit = steady_clock::now();
  header_->last_committed_step = step;
}

void Logbook::end_stall() {
  const std::optional<Resize> resize = std::exchange(pending_, std::nullopt);
  if (!resize) return;
  const Seconds stall = steady_clock::now() - stalled_since_;
  ResizeRecord record{resize->step, resize->world_size, resize->lost_steps, stall.count(), notices_.cause};
  broadcast(world_, Tensor::wrap(&record.stall_seconds, {1}, float64));
  resizes_.push_back(record.as_resize());
  if (!writes_) return;
  append(resize_region_, header_->resizes, record);
  notices_.lost_steps = record.lost_steps;
  notices_.stall_seconds = record.stall_seconds;
}

}  // namespace paddle_dp
