// paddle-launch: starts the ranks of a data-parallel job, and supervises them. See docs/launcher.md.

#include <cstdlib>
#include <iostream>

#include "collectives/rendezvous/transport.h"
#include "launcher/plan/placement.h"
#include "launcher/submit/mpirun.h"
#include "launcher/submit/slurm.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/program.h"
#include "launcher/supervisor/supervisor.h"

namespace paddle_dp::launcher {
namespace {

int launch(const Words& arguments) {
  const Environment environment = current_environment();
  const std::optional<Options> options = parse_options(arguments, environment);
  if (!options) return 0;
  const Route route = choose_route(*options, environment);
  if (route == Route::sbatch || route == Route::srun) {
    (route == Route::sbatch ? submit_to_slurm : run_through_srun)(*options, environment);
    return 0;
  }

  setenv("PADDLE_DP_INTERFACE", options->interface.c_str(), 1);
  rendezvous::prepare_for_many_connections();
  Signals signals;
  if (route == Route::mpirun) return run_through_mpirun(*options, environment, signals);
  const Plan plan =
      make_plan(*options, environment, find_cluster(*options, environment, rendezvous::is_this_host), probe_hardware());
  for (const std::string& note : plan.notes) say(note);
  if (!options->dry_run) return supervise(plan, signals);
  std::cout << "# A port of 0 stands for one that is free at the start.\n" << preview(plan);
  return 0;
}

}  // namespace
}  // namespace paddle_dp::launcher

int main(int argc, char** argv) {
  using namespace paddle_dp;
  try {
    return launcher::launch({argv + 1, argv + argc});
  } catch (const launcher::ProgramError& error) {
    launcher::say(error.what());
    return error.status;
  } catch (const std::exception& error) {
    launcher::say(error.what());
    return dynamic_cast<const InvalidArgument*>(&error) != nullptr ? 2 : 1;
  }
}
