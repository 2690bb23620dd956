#include "runtime/cuda/cudnn/plan.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

namespace paddle_dp::cuda::cudnn {
namespace {

// CUDNN_ATTR_ENGINEHEUR_DEVICEPROP and CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, which headers before 9.8 lack.
constexpr auto card_of_heuristic = static_cast<cudnnBackendAttributeName_t>(204);
constexpr auto card_of_plan = static_cast<cudnnBackendAttributeName_t>(407);

template <class Note>
bool has_note(const Descriptor& engine, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Note note) {
  std::array<Note, 32> notes{};  // A later library may have more kinds than this header.
  const int64_t count = engine.read(name, type, notes.size(), notes.data());
  return std::count(notes.begin(), notes.begin() + std::min(count, std::ssize(notes)), note) > 0;
}

}  // namespace

Plan::Plan(const Target& target, const EngineRules& rules, const std::function<Graph()>& describe_graph)
    : target_(target), rules_(rules) {
  try {
    graph_ = describe_graph();
    operations_ =
        Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR).refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph_.operations());
    if (target.handle != nullptr) operations_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
    operations_.finalize();
    replace_engine("it offers no deterministic engine");
  } catch (const Refusal& refusal) {
    refusal_ = refusal.what();
  }
}

void Plan::rank_engines(cudnnBackendHeurMode_t mode) {
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations_)
                                   .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                   .refer(card_of_heuristic, target_.properties)
                                   .finalize();
  const int64_t count = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  const std::vector ranking = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
  candidates_.assign(ranking.begin(), ranking.end());
}

bool Plan::follows_rules(const Descriptor& configuration) const {
  const std::vector engines = configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engines.empty()) return false;
  const auto is = [&](cudnnBackendNumericalNote_t note) {
    return has_note(engines[0], CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, note);
  };
  return !is(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && !is(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !is(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
         (rules_.tensor_cores || !is(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) &&
         (rules_.compiled_at_run_time || !has_note(engines[0], CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                   CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
}

void Plan::replace_engine(std::string cause) {
  refusal_ = std::move(cause);
  execution_ = {};
  while (!execution_ && !(candidates_.empty() && unasked_.empty())) {
    try {
      if (candidates_.empty()) {
        const cudnnBackendHeurMode_t mode = unasked_.front();
        unasked_.pop_front();
        rank_engines(mode);
        continue;
      }
      const Descriptor configuration = candidates_.front();
      candidates_.pop_front();
      if (!follows_rules(configuration)) continue;
      Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      if (target_.handle != nullptr) execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
      execution.refer(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
          .refer(card_of_plan, target_.properties)
          .finalize()
          .read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
      if (workspace_bytes_ > rules_.largest_workspace)
        throw Refusal(fmt::format("it wants a workspace of {} MiB", workspace_bytes_ >> 20));
      execution_ = execution;
    } catch (const Refusal& refusal) {
      refusal_ = refusal.what();
    }
  }
}

cudnnStatus_t Plan::execute(std::span<void* const> addresses, void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<const void*> pointers;
  for (const int slot : graph_.slots()) {
    ids.push_back(Graph::id_of_slot(slot));
    pointers.push_back(addresses[slot]);
  }
  for (const Graph::Constant& constant : graph_.constants()) {
    ids.push_back(constant.id);
    pointers.push_back(&constant.value);
  }
  try {
    const Descriptor arguments =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(), pointers.data())
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
            .finalize();
    return cudnnBackendExecute(target_.handle, execution_.get(), arguments.get());
  } catch (const Refusal&) {
    return CUDNN_STATUS_BAD_PARAM;
  }
}

}  // namespace paddle_dp::cuda::cudnn
