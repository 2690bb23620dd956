#include "launcher/supervisor/local_ranks.h"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "launcher/supervisor/log_files.h"
#include "launcher/supervisor/signals.h"

namespace paddle_dp::launcher {

LocalRanks::LocalRanks(const Plan& plan, const Attempt& attempt, const std::string& program)
    : first_rank_(attempt.placement.first_rank()) {
  const Options& options = plan.options;
  const Words shown = split_list(options.local_ranks_filter);
  std::vector<Child> children;
  for (int index = 0; index < std::ssize(plan.ranks); ++index) {
    const int rank = first_rank_ + index;
    Environment variables = rank_variables(plan, attempt, index);
    FileDescriptor log;
    log_files_.emplace_back();
    if (!options.log_dir.empty()) {
      // Hosts under mpirun and srun usually share the folder.
      const int number = plan.cluster.is_task ? rank : index;
      const std::filesystem::path folder = options.log_dir;
      log_files_.back() = folder / fmt::format("workerlog.{}", number);
      log = open_log(log_files_.back(), options.log_overwrite && attempt.restarts == 0);
      write_all(open_log(folder / fmt::format("envlog.{}", number), true).get(), printable(variables, ""));
    }
    const std::string local_rank = std::to_string(attempt.placement.first_local_rank() + index);
    RankOutput& output =
        outputs_.emplace_back(rank, std::move(log), shown.empty() || std::ranges::count(shown, local_rank) > 0);
    variables["PADDLE_DP_STATUS_PAGE"] = watches_.emplace_back(rank).page().path();
    variables.insert(plan.environment.begin(), plan.environment.end());
    children.push_back({.path = program,
                        .command = plan.command,
                        .environment = std::move(variables),
                        .cpus = plan.ranks[index].share.cpus,
                        .reads_input = rank == 0,
                        .output = output.open_stream(STDOUT_FILENO),
                        .errors = output.open_stream(STDERR_FILENO)});
  }
  keeper_ = std::make_unique<Keeper>(children);
}

void LocalRanks::watch(std::vector<pollfd>& events) const {
  for (const RankOutput& output : outputs_) {
    for (const int descriptor : output.descriptors()) events.push_back({descriptor, POLLIN});
  }
  events.push_back({keeper_->descriptor(), POLLIN});
}

wire::Report LocalRanks::collect(const pollfd* events) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if ((events[2 * index].revents | events[2 * index + 1].revents) != 0) outputs_[index].pump();
  }
  wire::Report news;
  if (finished()) return news;
  while (const std::optional<ChildEnd> child = keeper_->next_end()) {
    RankOutput& output = outputs_[child->index];
    output.drain();
    wire::RankEnd& end = *news.add_ends();
    end.set_rank(first_rank_ + child->index);
    end.set_pid(child->pid);
    end.set_wait_status(child->wait_status);
    end.set_stopped(stopping_);
    RankWatch& watch = watches_[child->index];
    watch.note_end(child->wait_status);
    if (child->wait_status == 0) continue;
    end.set_blames_peer((*watch.page()).blames_peer);
    end.set_blames_card((*watch.page()).blames_card);
    end.set_log_file(log_files_[child->index]);
    for (const std::string& line : output.last_lines()) end.add_last_lines(line);
  }
  if (Clock::now() >= next_look_ || finished()) {
    // Ranks get from their start to their steps within moments.
    constexpr int quick_looks = 10;
    next_look_ = Clock::now() + std::chrono::milliseconds(++looks_ < quick_looks ? 50 : 500);
    for (int index = 0; index < std::ssize(watches_); ++index)
      *news.add_states() = watches_[index].look(keeper_->pid_of(index));
  }
  if (finished()) {
    for (RankOutput& output : outputs_) output.drain();
    news.set_idle(true);
  }
  return news;
}

void LocalRanks::signal(int number) {
  stopping_ = stopping_ || stops_the_job(number);
  keeper_->signal(number);
}

}  // namespace paddle_dp::launcher
