#include "launcher/elastic/chronicle.h"

#include <fmt/core.h>

namespace paddle_dp::launcher {

std::string Chronicle::add(const wire::View& view) {
  constexpr size_t most_lines = 10;
  has_cost_ = view.cause().empty();
  if (!has_cost_)
    lines_.push_back(fmt::format("generation {}, on {} host(s): {}", view.number(), view.hosts_size(), view.cause()));
  if (lines_.size() > most_lines) lines_.pop_front();
  return describe_view(view, fewest_);
}

void Chronicle::add_cost(const RestartNotices& notices, Words& messages) {
  if (notices.stall_seconds == 0 || std::exchange(has_cost_, true)) return;
  const std::string cost =
      fmt::format("{} step(s) and {:.2f} s", notices.lost_steps.load(), notices.stall_seconds.load());
  lines_.back() += "; it cost " + cost;
  messages.push_back("the change has cost " + cost);
}

std::string Chronicle::text() const {
  std::string text;
  for (const std::string& line : lines_) text += line + '\n';
  return text;
}

}  // namespace paddle_dp::launcher
