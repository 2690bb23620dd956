#pragma once

#include <paddle_dp/programs/ctr/click_log.h>

namespace paddle_dp::models {

/// A log in two parts that do not depend on the ranks or on `--seed`.
struct SplitLog {
  /// Collective. It holds out a tenth of the samples, or as many fewer as leave about 32,768. They are spread evenly
  /// over the log or, `from_end`, are its last ones. Nothing for a log of under 1,000 samples, whose tenth would say
  /// little.
  static std::optional<SplitLog> of(const Communicator& world, const ClickLog& log, bool from_end);

  ClickLog kept, held_out;
};

}  // namespace paddle_dp::models
