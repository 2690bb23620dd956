#include "runtime/base/cards.h"

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

int announced_local_rank(const Environment& environment) {
  for (const char* name : {"PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE", "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                           "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const std::optional<int> rank = count_variable(environment, name)) return *rank;
  }
  return 0;
}

}  // namespace

bool sees_only_its_own_cards(DeviceKind kind, int visible, const Environment& environment) {
  const std::string per_task = variable(environment, "SLURM_GPUS_PER_TASK");  // "2" or "a100:2"
  if (per_task.substr(per_task.rfind(':') + 1) == std::to_string(visible)) return true;
  return visible == 1 && environment.contains(visible_cards_variable(kind));
}

const char* selected_cards_variable(DeviceKind kind) {
  return kind == DeviceKind::xpu ? "FLAGS_selected_xpus" : "FLAGS_selected_gpus";
}

const char* visible_cards_variable(DeviceKind kind) {
  return kind == DeviceKind::xpu ? "XPU_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

bool ends_card_list(std::string_view entry) {
  return entry.starts_with('-') || entry == "NoDevFiles" || entry == "none" || entry == "void";
}

bool hides_all_cards(DeviceKind kind, const Environment& environment) {
  if (!environment.contains(visible_cards_variable(kind))) return false;
  const std::vector<std::string> entries = split_list(variable(environment, visible_cards_variable(kind)));
  return entries.empty() || ends_card_list(entries.front());
}

std::optional<int> given_card(DeviceKind kind, int visible, const Environment& environment) {
  if (visible == 0) return std::nullopt;
  const char* selection = selected_cards_variable(kind);
  if (const auto selected = split_list(variable(environment, selection)); !selected.empty()) {
    const int card = parse_count(selected.front(), selection);
    require<DeviceError>(card < visible, "{} names card {}, but only {} are visible", selection, card, visible);
    return card;
  }
  if (!variable(environment, "PADDLE_DP_RENDEZVOUS").empty()) return std::nullopt;
  if (sees_only_its_own_cards(kind, visible, environment)) return 0;
  const int local_rank = announced_local_rank(environment);
  require<DeviceError>(local_rank < visible,
                       "local rank {} has no card of its own, as this host shows only {}: start one rank for each card",
                       local_rank, visible);
  return local_rank;
}

}  // namespace paddle_dp
