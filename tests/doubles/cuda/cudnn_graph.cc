// Runs a graph one operation at a time: loads what it reads from the card, rounds each result to its type, and stores
// it.
#include "tests/doubles/cuda/cudnn_graph.h"

#include <optional>

#include "tests/doubles/cuda/architecture.h"
#include "tests/doubles/cuda/numbers.h"

namespace paddle_dp::doubles {
namespace {

struct GraphTensor {
  explicit GraphTensor(const BackendDescriptor& tensor)
      : id(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        alignment(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
        type(tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
        shape(tensor.one<FourSizes>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.one<FourSizes>(CUDNN_ATTR_TENSOR_STRIDES)),
        is_virtual(tensor.is(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        is_by_value(tensor.is(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
    if (tensor.has(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC))
      offsets_id = tensor.child(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC).one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  }
  bool operator==(const GraphTensor&) const = default;

  DType dtype() const { return type == CUDNN_DATA_HALF ? float16 : (type == CUDNN_DATA_BFLOAT16 ? bfloat16 : float32); }
  int64_t offset_in_sample(const FourSizes& at) const {
    return at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }
  // Where a ragged tensor ends is known only when the graph runs. The card's guard pages watch over that.
  int64_t known_bytes() const {
    const int64_t last = (shape[0] - 1) * strides[0] + offset_in_sample({0, shape[1] - 1, shape[2] - 1, shape[3] - 1});
    return (offsets_id ? 1 : last + 1) * size_of(dtype());
  }

  int64_t id, alignment;
  cudnnDataType_t type;
  FourSizes shape, strides;
  bool is_virtual, is_by_value;
  std::optional<int64_t> offsets_id;
};

void collect_tensors(const BackendDescriptor& descriptor, std::map<int64_t, GraphTensor>& tensors) {
  if (descriptor.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    const GraphTensor tensor(descriptor);
    demand(tensors.emplace(tensor.id, tensor).first->second == tensor, "two tensors of a graph have one id");
  }
  for (const auto& [name, children] : descriptor.children) {
    for (const auto& child : children) collect_tensors(*child, tensors);
  }
}

struct GraphRun {
  // Calls `visit(offset, number)` for each element that memory holds.
  template <class Visit>
  void for_each_stored(const GraphTensor& tensor, GraphValues& values, const Visit& visit) const {
    const auto* starts = tensor.offsets_id ? static_cast<const int32_t*>(addresses.at(*tensor.offsets_id)) : nullptr;
    values.for_each([&](const FourSizes& at, double& number) {
      const int64_t offset =
          (starts != nullptr ? starts[at[0]] : at[0] * tensor.strides[0]) + tensor.offset_in_sample(at);
      if (starts == nullptr || offset < starts[at[0] + 1]) visit(offset, number);
    });
  }

  GraphValues load(const GraphTensor& tensor) const {
    demand(!tensor.is_virtual, "a graph reads a virtual tensor that nothing has written");
    GraphValues values(tensor.shape);
    if (tensor.is_by_value) return values.numbers.at(0) = constants.at(tensor.id), values;
    void* const address = addresses.at(tensor.id);
    const Numbers stored(address, tensor.dtype());
    for_each_stored(tensor, values, [&](int64_t offset, double& number) {
      number = tensor.type == CUDNN_DATA_INT32 ? static_cast<const int32_t*>(address)[offset] : stored[offset];
      if (rounds_to_tf32) number = rounded_to_tf32(number);
    });
    return values;
  }

  void store(const GraphTensor& tensor, GraphValues& values) const {
    float room = 0;
    const Numbers narrow(&room, tensor.dtype());
    for (double& number : values.numbers) narrow.set(0, number), number = narrow[0];
    if (tensor.is_virtual) return;
    const Numbers stored(addresses.at(tensor.id), tensor.dtype());
    for_each_stored(tensor, values, [&](int64_t offset, double number) { stored.set(offset, number); });
  }

  void operator()() const {
    std::map<int64_t, GraphValues> known;
    for (const auto& operation : operations) {
      const cudnnBackendAttributeName_t written = result_of(*operation);
      GraphOperands operands;
      for (const auto& [name, children] : operation->children) {
        if (children[0]->type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) continue;
        const GraphTensor tensor(*children[0]);
        demand(name != written || !known.contains(tensor.id), "a graph writes a tensor that it has used already");
        if (!known.contains(tensor.id))
          known.emplace(tensor.id, name == written ? GraphValues(tensor.shape) : load(tensor));
        operands[name] = &known.at(tensor.id);
      }
      compute_operation(*operation, operands);
      store(GraphTensor(operation->child(written)), *operands.at(written));
    }
  }

  std::vector<std::shared_ptr<const BackendDescriptor>> operations;
  bool rounds_to_tf32;
  std::map<int64_t, void*> addresses;  // The host's.
  std::map<int64_t, float> constants;
};

}  // namespace

cudnnDataType_t storage_type(const BackendDescriptor& graph) {
  std::map<int64_t, GraphTensor> tensors;
  collect_tensors(graph, tensors);
  for (const auto& [id, tensor] : tensors) {
    if (is_half(tensor.dtype())) return tensor.type;
  }
  return CUDNN_DATA_FLOAT;
}

void queue_graph(const BackendDescriptor& graph, std::map<int64_t, void*> addresses, bool rounds_to_tf32,
                 Submission& submission) {
  std::map<int64_t, GraphTensor> tensors;
  collect_tensors(graph, tensors);
  GraphRun run{graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS), rounds_to_tf32};
  for (const auto& [id, tensor] : tensors) {
    if (tensor.is_virtual) continue;
    const auto given = addresses.extract(id);
    demand(!given.empty() && given.mapped() != nullptr, "a tensor of a graph has no address");
    if (tensor.is_by_value) {
      run.constants[id] = *static_cast<const float*>(given.mapped());
      continue;
    }
    demand(reinterpret_cast<uintptr_t>(given.mapped()) % tensor.alignment == 0,
           "a tensor is less aligned than cuDNN was told");
    run.addresses[id] = submission.reach(given.mapped(), tensor.known_bytes());
  }
  demand(addresses.empty(), "an address belongs to no tensor of the graph");
  submission.queue(std::move(run));
}

}  // namespace paddle_dp::doubles
