#include "launcher/submit/requeue.h"

#include <filesystem>

#include <fmt/core.h>

namespace paddle_dp::launcher {
namespace {

constexpr int usual_max_requeue = 10;

// `set +e` undoes what the --setup lines needed. A job that Slurm ends is Slurm's to requeue, or was cancelled.
constexpr const char* run_and_requeue = R"script(set +e
restarts=${SLURM_RESTART_COUNT:-0}
export PADDLE_DP_FIRST_STEP_FILE=$log_dir/first-step.$SLURM_JOB_ID
earlier_file=$PADDLE_DP_FIRST_STEP_FILE.earlier
mkdir -p "$log_dir"
: >"$PADDLE_DP_FIRST_STEP_FILE"
[ "$restarts" = 0 ] && rm -f "$earlier_file"

"${launch[@]}" &
launcher=$!
out_of_time='' ended_by_slurm=''
trap 'out_of_time=yes; kill -TERM $launcher' USR1
trap 'ended_by_slurm=yes; kill -TERM $launcher' TERM
while kill -0 $launcher 2>/dev/null; do wait $launcher; done
wait $launcher
status=$?

first_step=$(head -n 1 "$PADDLE_DP_FIRST_STEP_FILE" 2>/dev/null)
earlier_step=$(head -n 1 "$earlier_file" 2>/dev/null)
rm -f "$PADDLE_DP_FIRST_STEP_FILE"
[ -n "$ended_by_slurm" ] && exit $status
rm -f "$earlier_file"
[ -n "$out_of_time" ] && [ $status = 143 ] || exit $status
if [ $checks_steps = true ] && [[ $first_step =~ ^[0-9]+$ && $earlier_step =~ ^[0-9]+$ ]]; then
  if [ "$first_step" -le "$earlier_step" ]; then
    echo "paddle-launch: not queued again: this run began at step $first_step and the one before it at step" \
      "$earlier_step, so the job does not resume. Give it a --checkpoint-dir that outlasts a run" >&2
    exit $status
  fi
elif [ "$restarts" -ge $max_requeue ]; then
  echo "paddle-launch: not queued again: the job has been restarted $restarts times; --max_requeue allows more" >&2
  exit $status
fi
echo "${first_step:-$earlier_step}" >"$earlier_file"
scontrol requeue "$SLURM_JOB_ID"
exit $status
)script";

}  // namespace

std::string requeuing_script(const Options& options, const Words& command) {
  const std::string log_dir = std::filesystem::absolute(options.log_dir.empty() ? "." : options.log_dir);
  return fmt::format("launch=({})\nlog_dir={}\nmax_requeue={}\nchecks_steps={}\n{}", shell_line(command),
                     shell_quote(log_dir), options.max_requeue.value_or(usual_max_requeue), !options.max_requeue,
                     run_and_requeue);
}

}  // namespace paddle_dp::launcher
