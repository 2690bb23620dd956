#include "launcher/plan/options.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "runtime/base/flag_parsing.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {
namespace {

constexpr std::string_view shield_marker = "--shielded";
constexpr int elastic_restarts = 3;
// Each launcher of an elastic job keeps telling all the others of all of them.
constexpr int most_elastic_hosts = 256;

// The flags of other launchers' modes, by what they belong to.
const std::map<std::string, Words> missing_modes = {
    {"parameter-server mode",
     {"--servers", "--trainers", "--workers", "--server_num", "--trainer_num", "--worker_num", "--heter_workers",
      "--heter_worker_num", "--heter_devices", "--coordinators", "--coordinator_num", "--http_port", "--gloo_port",
      "--with_gloo"}},
    {"auto-parallel mode",
     {"--auto_parallel_config", "--auto_cluster_config", "--auto_tuner_json", "--enable_auto_mapping",
      "--cluster_topo_path", "--rank_mapping_path"}},
    {"Paddle's elastic mode with etcd (--nnodes MIN:MAX needs none)",
     {"--elastic_server", "--elastic_pre_hook", "--np", "--scale", "--force"}},
    {"PaddleCloud", {"--use_paddlecloud"}},
    {"Ascend and Cambricon cards", {"--ascend_npus", "--mlus"}},
    {"torchrun's Python plug-ins", {"--run_path", "--logs_specs", "--event_log_handler", "--rdzv_conf"}},
};

// CLI11's table of flags, and what it lacks: several variables for a flag, and Paddle's `--switch true`.
class Flags {
 public:
  explicit Flags(Options& options) : options_(options) {
    app_.get_formatter()->label("OPTIONS", "flags] program [arguments");
    app_.footer(
        "In a flag's name, - and _ are the same. A flag beats the variable in brackets.\n\n"
        "Example: paddle-launch --nproc_per_node 2 train-mnist --epochs 1");
    app_.set_version_flag("--version", "paddle-launch " PADDLE_DP_VERSION);
    app_.option_defaults()->take_last();
    declare_ranks();
    declare_hosts();
    declare_submission();
    declare_supervision();
    declare_tolerated();
  }

  bool parse(const Words& arguments, const Environment& environment);

 private:
  template <class Value>
  CLI::Option* add(const std::string& names, Value& value, const std::string& help, Words variables = {}) {
    const std::string note = variables.empty() ? "" : fmt::format(" [{}]", variables.front());
    CLI::Option* option = nullptr;
    if constexpr (std::is_same_v<Value, bool>) {
      option = app_.add_flag(names, value, help + note);
    } else {
      option = app_.add_option(names, value, help + note);
    }
    if constexpr (std::is_same_v<Value, Words>) option->allow_extra_args(false)->take_all();
    variables_.emplace_back(option, std::move(variables));
    return option->group(group_);
  }

  void declare_ranks();
  void declare_hosts();
  void declare_submission();
  void declare_supervision();
  void declare_tolerated();
  size_t read_flag(const Words& arguments, size_t at);

  Options& options_;
  CLI::App app_{"Starts the ranks of a data-parallel job, and supervises them.", "paddle-launch"};
  std::string group_;
  std::vector<std::pair<const CLI::Option*, Words>> variables_;
  std::string unused_;
  bool unused_switch_ = false;
};

// CLI::Range lets "nan" pass.
auto seconds_from(double least) {
  return [least](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    const bool fits = seconds >= least && seconds <= 1e9;
    return fits ? "" : fmt::format("'{}' must be a number of seconds from {} to 1e9", text, least);
  };
}

void Flags::declare_ranks() {
  Options& o = options_;
  group_ = "Ranks and cards";
  add("--nproc_per_node,--nproc", o.nproc_per_node,
      with_default("Ranks on this host: N, gpu, xpu, cpu or auto", "one a card, or 1"),
      {"PADDLE_NPROC_PER_NODE", "PET_NPROC_PER_NODE"});
  add("--gpus,--devices,--selected_gpus,--npus", o.gpus,
      with_default("The cards to use, by number or UUID; or cpu", "all that are visible"), {"PADDLE_DEVICES"});
  add("--xpus,--selected_xpus", o.xpus, with_default("The Kunlun cards to use", "all that are visible"));
  add("--share_cards", o.share_cards, "Let several ranks use one card, for testing");
  add("--bind_cores", o.bind_cores,
      with_default("Give each rank its own cores, unless this is followed by false", fmt::to_string(o.bind_cores)));
  add("--backend", o.backend, with_default("The engine between hosts", o.backend))
      ->check(CLI::IsMember({"auto", "gloo", "mpi", "nccl", "bkcl"}));
  add("-m,--module", o.module, "The program is a Python module");
  add("--no_python", o.no_python, "Execute a .py program directly");
}

void Flags::declare_hosts() {
  Options& o = options_;
  group_ = "Several hosts, one launcher on each";
  add("--nnodes", o.nnodes,
      with_default("The number of hosts, or MIN:MAX to let them come and go", "as --ips or the scheduler says, or 1"),
      {"PADDLE_NNODES", "PET_NNODES"});
  add("--master,--master_addr,--rdzv_endpoint", o.master,
      with_default("host:port where the launchers meet; with MIN:MAX, several with commas",
                   "the first host of --ips or of the scheduler"),
      {"PADDLE_MASTER", "PET_RDZV_ENDPOINT", "PET_MASTER_ADDR"});
  add("--master_port", o.master_port,
      with_default("That port, given apart", "29500 with --master, one below --start_port with --ips"),
      {"PET_MASTER_PORT"})
      ->check(CLI::Range(1, 65535));
  add("--last_call", o.last_call,
      with_default("With MIN:MAX: seconds to wait for more hosts than MIN at the start", fmt::to_string(o.last_call)))
      ->check(seconds_from(0));
  add("--rank,--node_rank", o.rank, with_default("This host's place, from 0", "automatic"),
      {"PADDLE_RANK", "PADDLE_TRAINER_ID", "PET_NODE_RANK", "JOB_COMPLETION_INDEX"})
      ->check(CLI::Range(-1, INT_MAX));
  add("--ips,--cluster_node_ips", o.ips, "All hosts in order, instead of --master and --nnodes", {"PADDLE_IPS"});
  add("--host,--node_ip,--local_addr", o.host,
      with_default("This host's address", "its entry in --ips, or the one that reaches the master"), {"POD_IP"});
  add("--start_port,--started_port", o.start_port,
      with_default("The port of the first rank's endpoint", "6070 with --ips, else free ports"),
      {"PADDLE_START_PORT", "FLAGS_START_PORT"})
      ->check(CLI::Range(2, 65535));
  add("--sort_ip", o.sort_ip, "Order the hosts by address", {"PADDLE_SORT_IP"});
  add("--standalone", o.standalone, "Run on this host alone, whatever the environment says");
  add("--interface", o.interface,
      with_default("The network interface of every engine", "the one with this host's address"),
      {"PADDLE_DP_INTERFACE"});
  add("--job_id,--rdzv_id", o.job_id, with_default("Launchers with another id are refused", o.job_id),
      {"PADDLE_JOB_ID", "PET_RDZV_ID"});
  add("--secret_file", o.secret_file,
      with_default("Holds a secret that every launcher must know, as PADDLE_DP_JOB_TOKEN does",
                   "that variable, or on several hosts the secret in ~/.paddle-dp"));
}

void Flags::declare_submission() {
  Options& o = options_;
  group_ = "Submission";
  add("--hostfile", o.hostfile, "Start the job on these hosts through mpirun");
  add("--mpirun_args", o.mpirun_args, "More options for mpirun, in one string");
  add("--submit", o.submit, "Write a batch script and submit it")->check(CLI::IsMember({"slurm"}));
  add("--sbatch_args", o.sbatch_args, "More options for sbatch, in one string");
  add("--requeue_before", o.requeue_before, "Stop the ranks this many seconds before Slurm's time limit, and requeue")
      ->check(CLI::Range(1, 65535));
  add("--max_requeue", o.max_requeue,
      with_default("Requeue up to this many times", "as long as the job resumes further on"))
      ->check(CLI::Range(0, INT_MAX));
  add("--setup", o.setup, "A shell line to run first, such as 'module load cuda'; may be repeated");
  add("--parent", o.parent, "")->group("");
  add("--ticket", o.ticket, "")->group("");
  add("--restore", o.restore, "")->group("");
  add("--earlier_attempts", o.earlier_attempts, "")->group("");
}

void Flags::declare_supervision() {
  Options& o = options_;
  group_ = "Supervision";
  add("--max_restart,--max_restarts", o.max_restart,
      with_default("How often all ranks start again after a failure",
                   fmt::format("{}, or {} with MIN:MAX", o.max_restart, elastic_restarts)),
      {"PADDLE_MAX_RESTART", "PET_MAX_RESTARTS"})
      ->check(CLI::Range(0, INT_MAX - 1));
  add("--snapshot_every", o.snapshot_every,
      with_default("If the ranks may start again: steps between their snapshots in memory, or 0 for none",
                   fmt::to_string(o.snapshot_every)))
      ->check(CLI::Range(0, INT_MAX));
  add("--grace_period,--shutdown_timeout", o.grace_period,
      with_default("Seconds before SIGKILL", "30 after a signal, 3 after a failure"))
      ->check(seconds_from(0));
  o.join_timeout = Settings().join_timeout.count();
  add("--join_timeout,--elastic_timeout", o.join_timeout,
      with_default("Seconds to wait for the other hosts", fmt::to_string(o.join_timeout)),
      {"PADDLE_DP_JOIN_TIMEOUT", "PADDLE_ELASTIC_TIMEOUT"})
      ->check(seconds_from(0.001));
  add("--host_timeout", o.host_timeout,
      with_default("Seconds of silence after which a host counts as lost", fmt::to_string(o.host_timeout)))
      ->check(seconds_from(0.2));
  group_ = "Output";
  add("--log_dir", o.log_dir, with_default("Where workerlog.N is written", o.log_dir), {"PADDLE_LOG_DIR"});
  add("--log_overwrite", o.log_overwrite, "Replace earlier logs instead of appending", {"PADDLE_LOG_OVERWRITE"});
  add("--log_level", o.log_level, with_default("DEBUG, or 10, also prints the plan", o.log_level), {"PADDLE_LOG_LEVEL"})
      ->transform(CLI::IsMember({"debug", "info", "warning", "error", "critical"}, CLI::ignore_case) |
                  CLI::Range(0, 50));
  add("--local_ranks_filter", o.local_ranks_filter, with_default("Show the output of these local ranks only", "all"));
  add("--print_config", o.print_config, "Print the plan before starting");
  add("--dry_run", o.dry_run, "Print each rank's command and variables, and start nothing");
  add("--status", o.status, "Show what each rank of your running jobs, or of the one with --job_id, is doing");
}

// Flags of Paddle and torchrun that ask for what happens anyway.
void Flags::declare_tolerated() {
  group_ = "";
  // CLI11 would leave a hidden flag's name out of its own message.
  const auto allow_only = [&](const std::string& flag, const Words& values, const Words& variables) {
    add(flag, unused_, "", variables)->each([flag, values](const std::string& value) {
      require(std::ranges::count(values, lower_case(value)) > 0,
              "{} {} belongs to a mode that paddle-launch does not support; it takes {}", flag, value,
              fmt::join(values, " or "));
    });
  };
  allow_only("--run_mode", {"collective"}, {"PADDLE_RUN_MODE"});
  allow_only("--elastic_level", {"-1", "1", "2"}, {"PADDLE_ELASTIC_LEVEL"});
  allow_only("--rdzv_backend", {"c10d", "static"}, {});
  add("--role", options_.role, "");
  for (const char* names : {"--monitor_interval", "--start_method", "-r,--redirects", "-t,--tee", "--numa_binding"}) {
    add(names, unused_, "");
  }
  for (const char* name : {"--legacy", "--enable_gpu_log"}) add(name, unused_switch_, "");
}

// Records the flag at `at`, and returns where the next one starts.
size_t Flags::read_flag(const Words& arguments, size_t at) {
  const std::string& word = arguments[at++];
  const size_t equals = word.find('=');
  std::string name = word.substr(0, equals);
  if (name.size() > 2) std::replace(name.begin() + 2, name.end(), '-', '_');
  for (const auto& [mode, flags] : missing_modes) {
    require(std::ranges::count(flags, name) == 0, "{} belongs to {}, which paddle-launch does not support", name, mode);
  }
  const CLI::Option* option = app_.get_option_no_throw(name);
  if (option == nullptr)
    fail("{}; --help lists them, and the program's own go after its name", unknown_flag_message(app_, name));

  std::string value = "true";
  if (equals != std::string::npos) {
    value = word.substr(equals + 1);
  } else if (option->get_expected_min() > 0) {
    require(at < arguments.size(), "{} needs a value", name);
    value = arguments[at++];
  } else if (at + 1 < arguments.size()) {
    const Words truths{"true", "false", "yes", "no", "on", "off", "1", "0"};
    if (std::ranges::count(truths, lower_case(arguments[at])) > 0) value = arguments[at++];
  }
  options_.given.emplace_back("--" + option->get_lnames().front(), value);
  return at;
}

bool Flags::parse(const Words& arguments, const Environment& environment) {
  size_t at = 0;
  while (at < arguments.size() && arguments[at].starts_with('-') && arguments[at] != "--") {
    at = read_flag(arguments, at);
  }
  if (at < arguments.size() && arguments[at] == "--") ++at;
  options_.program.assign(arguments.begin() + static_cast<std::ptrdiff_t>(at), arguments.end());

  auto flags = options_.given;
  std::map<std::string, std::string> variable_of;
  for (const auto& [option, names] : variables_) {
    const std::string flag = "--" + option->get_lnames().front();
    const auto set =
        std::ranges::find_if(names, [&](const auto& name) { return !variable(environment, name).empty(); });
    if (set == names.end() || was_given(options_, flag)) continue;
    flags.emplace_back(flag, variable(environment, *set));
    variable_of[flag] = *set;
  }
  Words words;
  for (const auto& [flag, value] : flags) {
    const bool is_switch = app_.get_option(flag)->get_expected_min() == 0;
    append(words, is_switch ? Words{fmt::format("{}={}", flag, value)} : Words{flag, value});
  }
  try {
    app_.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return false;
  } catch (const CLI::Error& error) {
    const std::string message = error.what();
    const auto source = std::ranges::find_if(
        variable_of, [&](const auto& entry) { return message.find(entry.first) != std::string::npos; });
    fail("{}{}", message, source == variable_of.end() ? "" : fmt::format(" (set by {})", source->second));
  }
  if (!options_.standalone && elastic_range(options_) && app_.count("--max_restart") == 0)
    options_.max_restart = elastic_restarts;
  return true;
}

}  // namespace

std::optional<Options> parse_options(const Words& arguments, const Environment& environment) {
  Words plain = arguments;
  if (!plain.empty() && plain.front() == shield_marker) {
    plain.erase(plain.begin());
    for (std::string& word : plain) word.erase(0, 1);
  }
  Options options;
  if (!Flags(options).parse(plain, environment)) return std::nullopt;
  require(!options.status || options.program.empty(), "--status takes no program; --job_id picks a job");
  require(options.status || !options.program.empty(),
          "no program is named. Usage: paddle-launch [flags] program [arguments]");
  return options;
}

std::optional<std::pair<int, int>> elastic_range(const Options& options) {
  const Words range = split_list(options.nnodes, ":");
  const bool is_well_formed = options.nnodes.find_first_not_of("0123456789: ") == std::string::npos &&
                              range.size() <= 2 && std::ssize(range) == std::ranges::count(options.nnodes, ':') + 1;
  require(options.nnodes.empty() || is_well_formed, "--nnodes is '{}', but must be a whole number, or MIN:MAX",
          options.nnodes);
  if (range.size() < 2) return std::nullopt;
  const int fewest = parse_count(range[0], "--nnodes");
  const int most = parse_count(range[1], "--nnodes");
  if (fewest == most) return std::nullopt;
  require(fewest >= 1 && fewest < most && most <= most_elastic_hosts,
          "--nnodes is {}, but MIN:MAX must rise, and lie from 1 to {}", options.nnodes, most_elastic_hosts);
  return std::pair(fewest, most);
}

bool was_given(const Options& options, std::string_view flag) {
  return std::ranges::any_of(options.given, [&](const auto& given) { return given.first == flag; });
}

Words restate(const Options& options, const Words& dropped, const Words& added) {
  Words words;
  for (const auto& [flag, value] : options.given) {
    if (std::ranges::count(dropped, flag) == 0) append(words, {flag, value});
  }
  append(words, added);
  if (options.program.front().starts_with('-')) words.emplace_back("--");
  append(words, options.program);
  return words;
}

Words shield(const Words& arguments) {
  Words words{std::string(shield_marker)};
  for (const std::string& word : arguments) words.push_back("+" + word);
  return words;
}

}  // namespace paddle_dp::launcher
