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
  if (header_->last_commit != steady_clock::time_point()) stalled_since_ = header_->last_commit;
  for (const ResizeRecord& record : longest_copy<ResizeRecord>(resize_region_, header_->resizes))
    resizes_.push_back(record.as_resize());
  const std::vector<StepRecord> steps = longest_copy<StepRecord>(step_region_, header_->steps);
  for (const StepRecord& record : steps) {
    if (record.step > step) break;
    earlier_steps_.push_back(
        {.loss = {record.loss_sum, record.loss_count}, .samples = record.samples, .seconds = record.seconds});
  }
  if (!steps.empty()) pending_ = {step, world.size(), std::max<int64_t>(steps.back().step - step, 0)};
  if (!writes_) return;
  header_->steps = std::ssize(earlier_steps_);
  header_->resizes = std::ssize(resizes_);
}

void Logbook::add_step(int64_t step, const StepResult& result) {
  end_stall();
  if (!writes_) return;
  append(step_region_, header_->steps,
         StepRecord{step, result.samples, result.loss.sum, result.loss.count, result.seconds});
  header_->last_commit = steady_clock::now();
}

void Logbook::end_stall() {
  const std::optional<Resize> resize = std::exchange(pending_, std::nullopt);
  if (!resize) return;
  // Each host has only its own clock, and one that has just come has seen no commit.
  const std::chrono::nanoseconds own =
      stalled_since_ ? steady_clock::now() - *stalled_since_ : steady_clock::duration::max();
  const std::chrono::nanoseconds stall(std::ranges::min(number_of_each_rank(world_, own.count())));
  const ResizeRecord record{resize->step, resize->world_size, resize->lost_steps,
                            stall < stall.max() ? Seconds(stall).count() : 0, notices_.cause};
  resizes_.push_back(record.as_resize());
  if (!writes_) return;
  append(resize_region_, header_->resizes, record);
  notices_.lost_steps = record.lost_steps;
  notices_.stall_seconds = record.stall_seconds;
}

}  // namespace paddle_dp
