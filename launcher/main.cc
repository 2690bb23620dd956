// paddle-launch: starts the ranks of a data-parallel job, and supervises them. See docs/launcher.md.

#include <fcntl.h>

#include <cstdlib>
#include <iostream>

#include "collectives/rendezvous/transport.h"
#include "launcher/elastic/elastic_supervisor.h"
#include "launcher/plan/placement.h"
#include "launcher/plan/slurm_job.h"
#include "launcher/status/inquiry.h"
#include "launcher/submit/changing_hostfile.h"
#include "launcher/submit/mpirun.h"
#include "launcher/submit/slurm.h"
#include "launcher/submit/srun.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/program.h"
#include "launcher/supervisor/supervisor.h"

namespace paddle_dp::launcher {
namespace {

Environment restored(Environment environment, const Words& entries) {
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    environment.erase(entry.substr(0, equals));
    if (equals != std::string::npos) environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return environment;
}

int launch(const Words& arguments) {
  // A standard stream that is closed would lend its number to the next file.
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  const std::optional<Options> options = parse_options(arguments, current_environment());
  if (!options) return 0;
  if (options->status) return show_status(*options);
  const Words slurm_task = slurm_task_command(current_environment());
  const Environment environment = restored(without_foreign_step(current_environment(), slurm_task), options->restore);
  setenv("PADDLE_DP_INTERFACE", options->interface.c_str(), 1);
  settings();  // Points out a mistyped one before the job waits in a queue.
  const Route route = choose_route(*options, environment);
  if (route == Route::sbatch) {
    submit_to_slurm(*options, environment);
    return 0;
  }

  Signals signals;
  if (route == Route::srun) return run_through_srun(*options, environment, signals);
  if (route == Route::this_launcher && needs_own_step(*options, environment, slurm_task)) {
    return run_in_own_step(*options, environment, signals);
  }
  rendezvous::prepare_for_many_connections();
  if (route == Route::mpirun) return run_through_mpirun(*options, environment, signals);
  if (route == Route::mpirun_for_each_host) return follow_hostfile(*options, environment, signals);
  const Plan plan =
      make_plan(*options, environment, find_cluster(*options, environment, rendezvous::is_this_host), probe_hardware());
  if (!options->dry_run && is_python_script(*options)) require_script(options->program.front());
  for (const std::string& note : plan.notes) say(note);
  if (!options->dry_run) return plan.cluster.is_elastic() ? supervise_elastic(plan, signals) : supervise(plan, signals);
  if (plan.cluster.is_elastic()) std::cout << "# An elastic job, shown with the most hosts that it takes.\n";
  std::cout << "# A port of 0 stands for one that is free at the start.\n" << preview(plan);
  return 0;
}

}  // namespace
}  // namespace paddle_dp::launcher

int main(int argc, char** argv) {
  using namespace paddle_dp;
  try {
    return launcher::launch({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    // mpirun and srun mix the messages of all hosts.
    const bool is_task = std::getenv("OMPI_COMM_WORLD_RANK") != nullptr || std::getenv("SLURM_STEP_ID") != nullptr;
    launcher::say((is_task ? "on " + rendezvous::this_host_name() + ": " : "") + error.what());
    if (const auto* unfit = dynamic_cast<const launcher::ProgramError*>(&error)) return unfit->status;
    return dynamic_cast<const InvalidArgument*>(&error) != nullptr ? 2 : 1;
  }
}
