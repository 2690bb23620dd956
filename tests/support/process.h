#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/environment.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/settings.h"

namespace paddle_dp::test {

struct RunOptions {
  /// Added to this process's variables.
  Environment environment;
  /// Where the program runs; by default here. `paddle-launch` writes `log/` there.
  std::string directory;
  /// How long any one wait lasts before it throws.
  Seconds limit{120};
};

struct Outcome {
  /// The exit status, or 128 plus the signal.
  int status = 0;
  /// Standard output and standard error, as they were written.
  std::string output;
};

/// A running program, looked up on `PATH`, with no input. Its process group is killed on destruction.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command, const RunOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }
  std::string output() const;
  void wait_for_output(std::string_view text) const;
  Outcome wait();

 private:
  pid_t pid_ = -1;
  bool reaped_ = false;
  Seconds limit_;
  FileDescriptor output_;
};

Outcome run(const std::vector<std::string>& command, const RunOptions& options = {});

/// Whether `condition` comes to hold within `limit`.
bool eventually(const std::function<bool()>& condition, Seconds limit = Seconds(30));

/// `command` under `paddle-launch` on this host.
std::vector<std::string> under_launcher(int ranks, std::vector<std::string> command);

/// `command` under `mpirun` on this host, for any user and any number of cores.
std::vector<std::string> under_mpirun(int ranks, const std::vector<std::string>& command);

}  // namespace paddle_dp::test
