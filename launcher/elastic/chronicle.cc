#include "launcher/elastic/chronicle.h"

#include <fmt/core.h>

namespace paddle_dp::launcher {

std::string Chronicle::add(const wire::View& view) {
  constexpr size_t most_lines = 10;
  awaited_view_ = view.cause().empty() ? 0 : view.number();
  if (awaited_view_ != 0)
    lines_.push_back(fmt::format("generation {}, on {} host(s): {}", view.number(), view.hosts_size(), view.cause()));
  if (lines_.size() > most_lines) lines_.pop_front();
  return describe_view(view, fewest_);
}

std::string Chronicle::add_cost(const Membership& membership) {
  for (const wire::Presence* launcher : membership.presences()) {
    const wire::Run& run = launcher->run();
    if (run.cost().empty() || run.view() != awaited_view_) continue;
    awaited_view_ = 0;
    lines_.back() += "; it cost " + run.cost();
    return "the change has cost " + run.cost();
  }
  return "";
}

std::string Chronicle::text() const {
  std::string text;
  for (const std::string& line : lines_) text += line + '\n';
  return text;
}

}  // namespace paddle_dp::launcher
