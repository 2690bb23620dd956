#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "launcher/plan/hardware.h"
#include "launcher/plan/words.h"
#include "runtime/base/environment.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

struct Child {
  /// The file to execute.
  std::string path;
  Words command;
  Environment environment;
  /// Empty to inherit the launcher's.
  Cpus cpus;
  bool reads_input = false;
  /// Its standard output and error; the launcher's own where empty.
  FileDescriptor output;
  FileDescriptor errors;
};

struct ChildEnd {
  int index = 0;
  pid_t pid = 0;
  int wait_status = 0;
};

/// Runs children so that neither they nor their descendants outlive this object or this process.
///
/// `PR_SET_PDEATHSIG` reaches only direct children. So they are started by a keeper process, a subreaper in a session
/// of its own, which kills all its descendants when the last child has ended or its socket to the launcher closes. The
/// launcher is a subreaper too, and does the same if the keeper is killed.
class Keeper {
 public:
  explicit Keeper(const std::vector<Child>& children);
  /// Kills what is left, and waits until it is gone.
  ~Keeper();

  /// Readable when `next_end` has news.
  int descriptor() const { return socket_.get(); }

  /// Sends `number` to the process group of each child that still runs.
  void signal(int number) const;

  /// A child that has ended, if any has since the last call.
  std::optional<ChildEnd> next_end();

  /// 0 until a call of `next_end` has heard that the child has started.
  pid_t pid_of(int index) const { return pids_[index]; }

  /// Whether every end has been taken and every descendant is gone.
  bool finished() const { return !socket_ && running_.empty(); }

 private:
  void collect();

  FileDescriptor socket_;
  pid_t pid_ = -1;
  std::vector<int> running_;
  std::vector<pid_t> pids_;
  /// The children that the launcher was born with, such as the `tee` of a shell's `>(tee log)`.
  std::vector<pid_t> inherited_;
};

}  // namespace paddle_dp::launcher
