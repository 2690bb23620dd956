#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "launcher/plan/words.h"
#include "runtime/base/environment.h"

namespace paddle_dp::launcher {

/// What the user asked for, by flag or by variable. `paddle-launch --help` describes each field.
struct Options {
  /// The program and its arguments.
  Words program;
  /// The flags of the command line, each under its main name, with their values.
  std::vector<std::pair<std::string, std::string>> given;

  std::string nproc_per_node;
  std::string gpus;
  std::string xpus;
  bool share_cards = false;
  bool bind_cores = true;
  bool module = false;
  bool no_python = false;
  std::string backend = "auto";
  std::string role = "default";

  std::string nnodes;
  std::string master;
  int master_port = 0;
  int rank = -1;
  std::string ips;
  std::string host;
  int start_port = 0;
  bool sort_ip = false;
  bool standalone = false;
  std::string interface;
  std::string job_id = "default";
  std::string secret_file;

  std::string hostfile;
  std::string submit;
  Words mpirun_args;
  Words sbatch_args;
  Words setup;
  /// Seconds before the time limit; 0 for never.
  int requeue_before = 0;
  std::optional<int> max_requeue;
  /// Set by a launcher on those that it starts through mpirun: its address, and how often it has done so before.
  std::string parent;
  int earlier_attempts = 0;
  /// Set by a launcher on those that it starts through srun, which changes variables: NAME=value, or NAME to unset it.
  Words restore;
  /// Set by a launcher on those that it starts for an elastic job: the name by which it may ask this one to leave.
  std::string ticket;

  int max_restart = 0;
  int64_t snapshot_every = 1;
  double last_call = 3;
  std::optional<double> grace_period;
  double join_timeout = 0;
  double host_timeout = 10;

  std::string log_dir = "log";
  bool log_overwrite = false;
  std::string log_level = "info";
  std::string local_ranks_filter;
  bool print_config = false;
  bool dry_run = false;
  /// With it, there is no program.
  bool status = false;
};

/// Reads `arguments`, the command line after the launcher's own name. A flag beats its variable. Returns nothing after
/// printing the help or the version. Throws `InvalidArgument`.
std::optional<Options> parse_options(const Words& arguments, const Environment& environment);

/// The fewest and the most hosts of `--nnodes MIN:MAX`, if they differ. Throws `InvalidArgument`.
std::optional<std::pair<int, int>> elastic_range(const Options& options);

/// Whether the command line has `flag`, which is a main name.
bool was_given(const Options& options, std::string_view flag);

/// The arguments again, without the flags `dropped`, and with `added` before the program.
Words restate(const Options& options, const Words& dropped, const Words& added = {});

/// The same arguments in a form that mpirun and srun, which take a word such as ":" for themselves, leave alone.
Words shield(const Words& arguments);

}  // namespace paddle_dp::launcher
