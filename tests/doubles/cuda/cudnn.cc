// cuDNN's backend API: descriptors, heuristics and plans, by the rules of cudnn_graph.h.
#include <algorithm>
#include <cstdio>

#include "tests/doubles/cuda/architecture.h"
#include "tests/doubles/cuda/cudnn_graph.h"

using namespace paddle_dp::doubles;

// NOLINTBEGIN(readability-identifier-naming)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

constexpr cudnnStatus_t success = CUDNN_STATUS_SUCCESS;
constexpr int64_t workspace_needed = 3000;

// The heuristic ranks them in this order. The first three must never run.
enum class Engine : uint8_t { not_deterministic, narrow_sums, fails_to_build, tensor_cores, ordinary };

BackendDescriptor& descriptor_of(cudnnBackendDescriptor_t handle) { return *static_cast<BackendDescriptor*>(handle); }

Engine engine_of(const BackendDescriptor& descriptor) { return descriptor.one<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX); }
const BackendDescriptor& graph_of(const BackendDescriptor& descriptor) {
  return descriptor.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
}
bool is_fusion(const BackendDescriptor& graph) { return graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() > 1; }

std::vector<Engine> engines_for(const BackendDescriptor& graph) {
  const cudnnDataType_t type = storage_type(graph);
  const bool is_recent = simulated_architecture() >= 80;
  if (is_fusion(graph) ? !is_recent || type == CUDNN_DATA_FLOAT : !is_recent && type == CUDNN_DATA_BFLOAT16) return {};
  std::vector engines{Engine::not_deterministic, Engine::narrow_sums, Engine::fails_to_build};
  if (is_recent || type == CUDNN_DATA_HALF) engines.push_back(Engine::tensor_cores);
  if (!is_fusion(graph)) engines.push_back(Engine::ordinary);
  return engines;
}

std::vector<cudnnBackendNumericalNote_t> notes_on(Engine engine) {
  if (engine == Engine::not_deterministic)
    return {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
  if (engine == Engine::narrow_sums) return {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  if (engine == Engine::tensor_cores) return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  return {};
}

size_t bytes_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_HANDLE
             ? 8
             : 4;
}

template <class T>
cudnnStatus_t answer(const std::vector<T>& values, int64_t room, int64_t* count, void* destination) {
  *count = std::ssize(values);
  std::copy_n(values.begin(), std::min(room, *count), static_cast<T*>(destination));
  return success;
}

// Makes a descriptor that the caller has created stand for `engine` on the graph of `source`.
void describe_engine(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t type,
                     const BackendDescriptor& source, Engine engine) {
  BackendDescriptor& result = descriptor_of(handle);
  demand(result.type == type, "a result of cuDNN's goes into a descriptor of another type");
  result = {type, true, {{CUDNN_ATTR_ENGINE_GLOBAL_INDEX, std::string(1, static_cast<char>(engine))}}, source.children};
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "cuDNN's own text"; }
void cudnnGetLastErrorString(char* message, size_t bytes) { std::snprintf(message, bytes, "and its details"); }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return selected_card(), *handle = new cudnnContext, success; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, success; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* handle) {
  return *handle = new BackendDescriptor{type}, success;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return delete &descriptor_of(handle), success;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  BackendDescriptor& descriptor = descriptor_of(handle);
  demand(!descriptor.is_final && !descriptor.has(name), "a cuDNN attribute is set twice, or too late");
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    descriptor.values[name].assign(static_cast<const char*>(values), count * bytes_of(type));
    return success;
  }
  for (int64_t i = 0; i < count; ++i) {
    const BackendDescriptor& other = descriptor_of(static_cast<const cudnnBackendDescriptor_t*>(values)[i]);
    demand(other.is_final, "a cuDNN descriptor is used before it is finalised");
    descriptor.children[name].push_back(std::make_shared<BackendDescriptor>(other));
  }
  return success;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  BackendDescriptor& descriptor = descriptor_of(handle);
  if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    selected_card();
    demand(descriptor.has(CUDNN_ATTR_OPERATIONGRAPH_HANDLE), "a graph names no card");
  }
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (const int error = injected_error("cudnnBackendFinalize")) return static_cast<cudnnStatus_t>(error);
    if (engine_of(descriptor.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) == Engine::fails_to_build)
      return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
  }
  return descriptor.is_final = true, success;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room, int64_t* count,
                                       void* values) {
  const BackendDescriptor& descriptor = descriptor_of(handle);
  demand(descriptor.is_final, "a cuDNN descriptor is read before it is finalised");
  auto* const results = static_cast<cudnnBackendDescriptor_t*>(values);
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
      const std::vector<Engine> engines = engines_for(graph_of(descriptor));
      *count = std::ssize(engines);
      for (int64_t i = 0; i < std::min(room, *count); ++i)
        describe_engine(results[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, descriptor, engines[i]);
      return success;
    }
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return describe_engine(results[0], CUDNN_BACKEND_ENGINE_DESCRIPTOR, descriptor, engine_of(descriptor)),
             *count = 1, success;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return answer(notes_on(engine_of(descriptor)), room, count, values);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return answer(std::vector(is_fusion(graph_of(descriptor)) ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION), room,
                    count, values);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return answer(std::vector{workspace_needed}, room, count, values);
    default:
      violation("the double of cuDNN cannot read this attribute");
  }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  if (const int error = injected_error("cudnnBackendExecute")) return static_cast<cudnnStatus_t>(error);
  const BackendDescriptor& arguments = descriptor_of(pack);
  demand(descriptor_of(plan).is_final && arguments.is_final, "a plan or its arguments are not finalised");
  const BackendDescriptor& configuration = descriptor_of(plan).child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Engine engine = engine_of(configuration);
  demand(engine >= Engine::tensor_cores, "an engine is not deterministic, or rounds its sums");
  const auto ids = arguments.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = arguments.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, void*> addresses;
  for (size_t i = 0; i < ids.size(); ++i) addresses[ids[i]] = pointers.at(i);
  demand(addresses.size() == pointers.size(), "a tensor has two addresses");
  Submission submission(handle->stream);
  submission.reach(arguments.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE), workspace_needed);
  const BackendDescriptor& graph = graph_of(configuration);
  queue_graph(graph, addresses, engine == Engine::tensor_cores && storage_type(graph) == CUDNN_DATA_FLOAT, submission);
  return success;
}
}
// NOLINTEND(readability-identifier-naming)
