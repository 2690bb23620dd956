#include "executor/sync/memory_need.h"

#include <fmt/format.h>

#include "executor/state/agreement.h"
#include "executor/sync/strategies.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

std::string in_units(int64_t bytes) {
  const double mib = static_cast<double>(bytes) / (1 << 20);
  return mib < 1024 ? fmt::format("{:.{}f} MiB", mib, mib < 10 && bytes > 0 ? 2 : 0)
                    : fmt::format("{:.1f} GiB", mib / 1024);
}

// One block is in use while the next is under way. Any two may be neighbours, as a tied embedding is everyone's.
int64_t two_largest(const std::map<int, int64_t>& blocks) {
  std::array<int64_t, 2> largest{};
  for (const auto& [block, bytes] : blocks)
    largest = {std::max(largest[0], bytes), std::clamp(bytes, largest[1], largest[0])};
  return largest[0] + largest[1];
}

// The ways to fit, as a user of the train programs and of the library would name them.
class Remedies {
 public:
  Remedies(const DataParallelOptions& options, const Plan& plan, int64_t capacity)
      : options_(options), sharding_(options), plan_(plan), capacity_(capacity) {
    sharding_.shard_parameters = true;
    sharding_.shard_within_hosts = false;
    sharding_.sharded_update.reset();
    sharding_.compression.dgc.reset();
  }

  std::vector<std::string> all() {
    const MemoryNeed need = MemoryNeed::of(plan_);
    if (const int64_t left = capacity_ - (need.total() - need.activations); left > 0) {
      found_.push_back(
          fmt::format("activations that are {} times smaller, by --accumulate, --recompute or a shorter context",
                      (need.activations + left - 1) / left));
    }
    try_plan("--shard-parameters (in a program, shard_parameters) over all ranks", sharding_, plan_.parameters);
    std::vector<ParameterFacts> frozen = plan_.parameters;
    for (ParameterFacts& parameter : frozen) parameter.is_frozen = true;
    const char* lora =
        "LoRA for a model that has been trained (--lora in train-gpt and train-bert; in a program, nn::add_lora)";
    if (!try_plan(lora, options_, frozen)) try_plan(fmt::format("{} with --shard-parameters", lora), sharding_, frozen);
    add_more_ranks();
    return found_;
  }

 private:
  int64_t need_of(const DataParallelOptions& options, const std::vector<ParameterFacts>& parameters, int times) const {
    Hardware hardware = plan_.hardware;
    hardware.hosts *= times;
    return MemoryNeed::of(make_plan(options, parameters, plan_.ranks * times, 0, hardware)).total();
  }

  bool try_plan(const std::string& name, const DataParallelOptions& options,
                const std::vector<ParameterFacts>& parameters) {
    const int64_t need = need_of(options, parameters, 1);
    if (need <= capacity_) found_.push_back(fmt::format("{}, with {} a rank", name, in_units(need)));
    return need <= capacity_;
  }

  void add_more_ranks() {
    constexpr int most_times = 1024;
    if (need_of(sharding_, plan_.parameters, 1) <= capacity_) return;
    for (int times = 2; times <= most_times; times *= 2) {
      if (need_of(sharding_, plan_.parameters, times) > capacity_) continue;
      return found_.push_back(
          fmt::format("--shard-parameters on {} ranks, each with as much memory as now", plan_.ranks * times));
    }
  }

  const DataParallelOptions& options_;
  DataParallelOptions sharding_;
  const Plan& plan_;
  int64_t capacity_;
  std::vector<std::string> found_;
};

std::optional<int64_t> capacity_of_rank(const Communicator& world) {
  const Device device = world.device();
  if (device.is_cpu()) return memory_capacity() / world.local_size();
  const std::optional<int64_t> free = driver_of(device.kind).free_bytes(device.index);
  const MemoryUse own = memory_use(device);  // The weights may be among it already.
  return free ? std::optional(*free + own.live_bytes + own.cached_bytes) : std::nullopt;
}

}  // namespace

MemoryNeed MemoryNeed::of(const Plan& plan) {
  // Each copy of the weights has its gradients. A reproducible run has a slice for each sum that awaits its sibling.
  int64_t slices_of_sums = plan.groups == 0 ? plan.ranks / plan.ranks_for_a_copy : 1;
  if (plan.groups > plan.ranks) slices_of_sums = std::min(plan.ranks, (plan.groups + 1) / 2);
  MemoryNeed need{.activations = plan.activation_bytes};
  std::map<int, int64_t> gathered, summed;
  int64_t widened = 0;
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    const ParameterFacts& parameter = plan.parameters[i];
    const Placement& placement = plan.placements[i];
    const Strategy* strategy = placement.strategy;
    const int64_t bytes = parameter.bytes();
    need.weights += placement.block ? bytes / plan.ranks_for_a_copy : bytes;
    if (placement.block && plan.gathers_weights()) gathered[*placement.block] += bytes;
    if (parameter.is_frozen && is_half(parameter.dtype) && plan.hardware.is_cpu) widened = std::max(widened, 2 * bytes);
    if (parameter.is_frozen) continue;
    const bool is_sharded = strategy == &sharded_parameters_strategy;
    const bool has_sliced_state =
        is_sharded || strategy == &sharded_update_strategy || strategy == &sharded_rows_strategy;
    need.optimizer_state += parameter.state_tensors * bytes / (has_sliced_state ? plan.ranks : 1);
    if (is_sharded) summed[*placement.block] += bytes;
    if (!parameter.is_sparse) need.gradients += is_sharded ? slices_of_sums * bytes / plan.ranks : bytes;
  }
  need.blocks = two_largest(gathered) + two_largest(summed) + widened;
  return need;
}

std::string to_string(const MemoryNeed& need) {
  return fmt::format("A rank needs {}: {} for weights, {} for gradients, {} for optimizer state, {}and {}.",
                     in_units(need.total()), in_units(need.weights), in_units(need.gradients),
                     in_units(need.optimizer_state),
                     need.blocks > 0 ? in_units(need.blocks) + " for the blocks in use, " : "",
                     need.activations > 0 ? "about " + in_units(need.activations) + " for activations"
                                          : "besides that its activations");
}

std::string memory_refusal(const DataParallelOptions& options, const Plan& plan, int64_t capacity) {
  const MemoryNeed need = MemoryNeed::of(plan);
  if (need.total() <= capacity) return "";
  const std::string start = fmt::format("this job does not fit: a rank has {} of {} memory. {}", in_units(capacity),
                                        plan.hardware.is_cpu ? "its host's" : "card", to_string(need));
  if (const auto remedies = Remedies(options, plan, capacity).all(); !remedies.empty())
    return fmt::format("{} Each of these would fit:\n  {}", start, fmt::join(remedies, "\n  "));
  DataParallelOptions lean = options;
  Plan lean_plan = plan;
  lean.activation_bytes = lean_plan.activation_bytes = 0;
  if (const auto remedies = Remedies(lean, lean_plan, capacity).all(); !remedies.empty()) {
    return fmt::format("{} With smaller activations (--accumulate, --recompute), each of these would fit:\n  {}", start,
                       fmt::join(remedies, "\n  "));
  }
  return start + " Sharding over a thousand times as many ranks would not help, so take a smaller model";
}

void require_memory_for(const Communicator& world, const DataParallelOptions& options, const Plan& plan) {
  const int64_t capacity = std::ranges::min(number_of_each_rank(world, capacity_of_rank(world).value_or(INT64_MAX)));
  const std::optional<std::string> refusal = first_message(world, memory_refusal(options, plan, capacity));
  if (!refusal) return;
  wait_until_all_know(world);
  throw DeviceError(*refusal);
}

}  // namespace paddle_dp
