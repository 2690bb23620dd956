#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/communicator.h>
#include <paddle_dp/trace.h>

namespace paddle_dp {

/// Where one rank's time went, in seconds a step. The parts add up to the time from one step to the next.
struct StepSplit {
  double loading = 0;
  double compute = 0;
  /// Held up by a collective that all ranks had reached. What overlaps with compute is not counted.
  double communication = 0;
  /// Held up by a collective that another rank had not yet reached.
  double waiting = 0;
  /// Outside the steps and none of the above, as in callbacks and validation.
  double between_steps = 0;

  double total() const { return loading + compute + communication + waiting + between_steps; }
};

struct TraceSummary {
  /// The steps that it covers. If the program has marked none, this is 0 and the whole trace stands for one.
  int64_t steps = 0;
  std::vector<StepSplit> ranks;
  /// The ranks that the others wait for, ascending, if that takes more than a tenth of the step.
  std::vector<int> stragglers;
  /// The earlier events that the trace had no room for, on all ranks together.
  int64_t dropped_events = 0;
};

/// A small table, and a line on the stragglers.
std::string to_string(const TraceSummary& summary);

struct TracerOptions {
  /// Each rank keeps its share of this many, the latest, at 160 bytes each. The default is 250,000, or 5,000 a rank if
  /// that is more. Rank 0 holds them all while it writes.
  std::optional<int64_t> most_events{};
};

/// Records every rank's `RecordEvent`s and collectives, and writes them on a common clock to one file in the Chrome
/// trace format. A process has one at a time. Dropped without `finish`, it writes nothing.
class Tracer {
 public:
  /// Collective. Throws `FileError` on rank 0 if that cannot write `file`.
  Tracer(const Communicator& world, const std::filesystem::path& file, const TracerOptions& options = {});
  Tracer(Tracer&&) noexcept;
  Tracer& operator=(Tracer&&) noexcept;
  ~Tracer();

  /// Collective, once: stops recording, and rank 0 writes the file. Every rank gets the summary.
  TraceSummary finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace paddle_dp
