#include "models/ctr/job/holdout.h"

namespace paddle_dp::models {

std::optional<SplitLog> SplitLog::of(const Communicator& world, const ClickLog& log, bool from_end) {
  constexpr int64_t fewest_samples = 1000, shortest_run = 10, most_held_out = 1 << 15;
  if (log.all_samples < fewest_samples) return std::nullopt;
  // One sample is taken from each run of consecutive ones, at a random place, in case the log repeats a pattern.
  const int64_t run = std::max(shortest_run, (log.all_samples - 1) / most_held_out + 1);
  const int64_t held = log.samples() / run, kept = log.samples() - held;
  const auto place_in = [run](int64_t number) { return Generator(0).fork(number).below(run); };
  const auto position_of_held = [=](int64_t i) { return from_end ? kept + i : i * run + place_in(i); };
  const auto position_of_kept = [=](int64_t i) {
    const int64_t number = i / (run - 1);
    if (from_end) return i;
    return number < held ? i + number + (i % (run - 1) >= place_in(number) ? 1 : 0) : i + held;
  };
  return SplitLog{log.part(world, kept, position_of_kept), log.part(world, held, position_of_held)};
}

}  // namespace paddle_dp::models
