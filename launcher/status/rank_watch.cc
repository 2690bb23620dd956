#include "launcher/status/rank_watch.h"

#include <cstring>

#include <fmt/format.h>

#include "launcher/supervisor/post_mortem.h"
#include "launcher/supervisor/process_table.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {
namespace {

std::string describe_call(const StatusPage::Call& call) {
  const std::string_view name(call.name.data(), strnlen(call.name.data(), call.name.size()));
  return fmt::format("{} #{}{}", name, call.sequence, call.bytes > 0 ? fmt::format(" of {} bytes", call.bytes) : "");
}

void read_calls(const StatusPage& page, wire::RankState& state) {
  using State = StatusPage::Call::State;
  std::vector<std::string> pending;
  for (const StatusPage::Call& call : page.calls) {
    if (call.state != State::pending) continue;
    pending.push_back(describe_call(call));
    if (const int awaited = call.awaited; awaited > 0) state.set_awaited(awaited - 1);
  }
  const StatusPage::Call& latest = page.calls[static_cast<size_t>(page.latest_call) % page.calls.size()];
  if (!pending.empty()) {
    state.set_doing(fmt::format("in {}", fmt::join(pending, " and ")));
  } else if (page.joining) {
    state.set_doing("joining the job");
  } else {
    state.set_doing(latest.sequence > 0 ? "outside collectives, after " + describe_call(latest) : "has joined the job");
  }
}

// Of a process that shows nothing on its page, by the letter that `ps` has for it.
std::string describe_process(char letter) {
  if (letter == 0) return "starting";
  const char* state = letter == 'R'   ? "running, "
                      : letter == 'S' ? "sleeping, "
                      : letter == 'D' ? "waiting for I/O, "
                                      : "";
  return fmt::format("{}with no paddle-dp communicator", state);
}

}  // namespace

void RankWatch::note_end(int wait_status) { ending_ = how_it_ended(wait_status); }

wire::RankState RankWatch::look(pid_t started) {
  const StatusPage& page = *page_;
  wire::RankState state;
  state.set_rank(last_.rank());
  const pid_t joined = page.pid;
  state.set_pid(joined != 0 ? joined : started);
  state.set_step(page.step);
  if (ending_.empty()) {
    const char letter = process_entry(state.pid()).state;
    joined != 0 ? read_calls(page, state) : state.set_doing(describe_process(letter));
    state.set_stopped(letter == 'T' || letter == 't');
  } else {
    state.set_doing(ending_);
  }
  if (state.doing() != last_.doing() || state.step() != last_.step()) changed_ = Clock::now();
  state.set_seconds(Seconds(Clock::now() - changed_).count());
  return last_ = state;
}

}  // namespace paddle_dp::launcher
