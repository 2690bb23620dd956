#pragma once

#include <stop_token>

#include <paddle_dp/communicator.h>
#include <paddle_dp/programs/ctr/click_files.h>
#include <paddle_dp/programs/ctr/click_flags.h>

namespace paddle_dp::models {

/// The text that one flag names, and which ranks read what of it.
///
/// Files can be read again and again. The ranks that see the same files form a group, and share the work on them.
/// Usually that is all ranks, but each host may have files of its own. A pipe is read once, by just one of the ranks
/// that see it.
struct LogInput {
  /// Collective. With `by_one_rank`, pipes are not shared out, so that their order does not depend on the ranks.
  static LogInput open(const Communicator& world, const ClickFiles::Paths& paths, const ClickFlags& flags,
                       bool by_one_rank);
  /// Text that every rank has.
  static LogInput of(const Communicator& world, std::vector<TextSource> texts) { return {world, std::move(texts)}; }

  /// The ranks that see this rank's files.
  Communicator group;
  /// This rank's files, or the pipes that it reads.
  std::vector<TextSource> texts{};
  /// How many different sets of files there are, or how many ranks read pipes.
  int64_t sets = 1;
  bool is_piped = false;
  /// Of pipes: the first lines of the first that has any, on every rank.
  std::optional<TextSource> head{};
  /// Of the files of all groups.
  std::string fingerprint = "that of no files";
  /// Ends the waits for pipes.
  std::stop_source stop{};
};

}  // namespace paddle_dp::models
