#pragma once

#include <deque>

#include "launcher/elastic/survey.h"

namespace paddle_dp::launcher {

/// The latest changes of a job, as one launcher has seen them.
class Chronicle {
 public:
  explicit Chronicle(int fewest) : fewest_(fewest) {}

  /// Returns the view's announcement.
  std::string add(const wire::View& view);
  /// Adds what that change has cost, once any launcher says so. Returns the announcement of that, or else "".
  std::string add_cost(const Membership& membership);

  /// A line for each.
  std::string text() const;

 private:
  int fewest_;
  std::deque<std::string> lines_;
  /// The view of the last line, while that lacks its cost.
  int64_t awaited_view_ = 0;
};

}  // namespace paddle_dp::launcher
