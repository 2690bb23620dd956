#include "launcher/supervisor/post_mortem.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "collectives/rendezvous/names.h"

namespace paddle_dp::launcher {
namespace {

constexpr std::string_view last_lines_heading = ". Its last lines";

// A rank that loses a peer often exits before that peer does, so the order of ends does not show the cause. Our
// library says when the fault is another rank's. For programs on Gloo or NCCL alone, there are only their words.
bool reports_lost_peer(const wire::RankEnd& end) {
  if (end.blames_peer()) return true;
  const auto& lines = end.last_lines();
  return std::any_of(lines.end() - std::min(lines.size(), 5), lines.end(), [](const std::string& line) {
    return std::ranges::any_of(
        std::initializer_list<const char*>{"closed by peer", "reset by peer", "remote process exited"},
        [&](const char* words) { return line.find(words) != std::string::npos; });
  });
}

// Unlike an abort or a broken pipe, these are not how a program reacts to an error.
bool was_struck_down(int wait_status) {
  return WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGABRT && WTERMSIG(wait_status) != SIGPIPE;
}

std::string describe_end(const wire::RankEnd& end, const std::string& host) {
  std::string text =
      fmt::format("rank {} (pid {} on {}) {}", end.rank(), end.pid(), host, how_it_ended(end.wait_status()));
  if (!end.last_lines().empty()) {
    text += fmt::format("{}{}{}:", last_lines_heading, end.log_file().empty() ? "" : " in ", end.log_file());
  }
  for (const std::string& line : end.last_lines()) text += "\n    " + line;
  return text;
}

}  // namespace

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string how_it_ended(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  return fmt::format("was killed by {}{}", signal_name(WTERMSIG(wait_status)),
                     WTERMSIG(wait_status) == SIGKILL ? ", perhaps for lack of memory" : "");
}

wire::Verdict make_verdict(int status, const std::string& text) {
  wire::Verdict verdict;
  verdict.set_status(status);
  verdict.set_text(text);
  return verdict;
}

std::string headline_of(const std::string& text) {
  return text.substr(0, std::min(text.find('\n'), text.find(last_lines_heading)));
}

void PostMortem::add_failure(const wire::RankEnd& end, const std::string& host, Clock::time_point when) {
  failures_.push_back({end, host, when, reports_lost_peer(end)});
}

void PostMortem::add_lost_host(const std::string& account, Clock::time_point last_heard) {
  if (!lost_host_) lost_host_ = {account, last_heard};
}

bool PostMortem::cause_is_pending() const {
  return !lost_host_ && std::ranges::all_of(failures_, &Failure::blames_peer);
}

// Null if the lost host came first.
const PostMortem::Failure* PostMortem::first_real_failure() const {
  // A process that is killed closes its sockets some time before its parent hears of it.
  constexpr auto overtaking = std::chrono::milliseconds(250);
  const Failure* cause = nullptr;
  for (const Failure& failure : failures_) {
    if (failure.blames_peer || (failure.end.stopped() && WIFSIGNALED(failure.end.wait_status()))) continue;
    if (cause == nullptr || (was_struck_down(failure.end.wait_status()) && !was_struck_down(cause->end.wait_status()) &&
                             failure.when - cause->when < overtaking)) {
      cause = &failure;
    }
  }
  if (lost_host_ && (cause == nullptr || lost_host_->last_heard < cause->when + overtaking)) return nullptr;
  // A rank that fails when told to stop is no cause of what went before.
  return cause == nullptr || cause->end.stopped() ? &failures_.front() : cause;
}

const wire::RankEnd* PostMortem::cause() const {
  const Failure* failure = failures_.empty() ? nullptr : first_real_failure();
  return failure != nullptr ? &failure->end : nullptr;
}

wire::Verdict PostMortem::verdict() const {
  const Failure* cause = first_real_failure();
  std::string text = lost_host_ ? lost_host_->account : "";
  if (cause != nullptr) text = describe_end(cause->end, cause->host) + (lost_host_ ? "\n  Later, " + text : "");
  for (const bool stopped : {false, true}) {
    std::vector<int> ranks;
    for (const Failure& failure : failures_) {
      if (&failure != cause && failure.end.stopped() == stopped) ranks.push_back(failure.end.rank());
    }
    std::ranges::sort(ranks);
    if (ranks.empty()) continue;
    text += fmt::format("\n  {}: {}", stopped ? "Stopped because of it" : "Also failed, not first",
                        rendezvous::name_ranks(ranks));
  }
  return make_verdict(cause != nullptr ? shell_status(cause->end.wait_status()) : 1, text);
}

}  // namespace paddle_dp::launcher
