#pragma once

#include <deque>

#include "launcher/elastic/survey.h"
#include "runtime/base/restart_memory.h"

namespace paddle_dp::launcher {

/// The latest changes of a job, as one launcher has seen them.
class Chronicle {
 public:
  explicit Chronicle(int fewest) : fewest_(fewest) {}

  /// Returns the view's announcement.
  std::string add(const wire::View& view);
  /// Once the ranks of that view know what the change has cost, adds it, also to the `messages`.
  void add_cost(const RestartNotices& notices, Words& messages);

  /// A line for each.
  std::string text() const;

 private:
  int fewest_;
  std::deque<std::string> lines_;
  bool has_cost_ = true;
};

}  // namespace paddle_dp::launcher
