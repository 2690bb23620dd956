#include <onnx/onnx_pb.h>

#include <optional>

#include "imperative/onnx/writer/entry.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::ModelProto;

constexpr int64_t opset = 17, ir_version = 8;

void set(AttributeProto& attribute, int64_t value) { attribute.set_type(AttributeProto::INT), attribute.set_i(value); }
void set(AttributeProto& attribute, double value) {
  attribute.set_type(AttributeProto::FLOAT), attribute.set_f(static_cast<float>(value));
}
void set(AttributeProto& attribute, const std::string& value) {
  attribute.set_type(AttributeProto::STRING), attribute.set_s(value);
}
void set(AttributeProto& attribute, const Shape& values) {
  attribute.set_type(AttributeProto::INTS), attribute.mutable_ints()->Add(values.begin(), values.end());
}

void describe(::onnx::ValueInfoProto& info, const Port& port) {
  info.set_name(port.name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(element_type(port.dtype)));
  auto& shape = *type.mutable_shape();
  for (const auto& size : port.sizes) {
    const auto* fixed = std::get_if<int64_t>(&size);
    fixed != nullptr ? shape.add_dim()->set_dim_value(*fixed) : shape.add_dim()->set_dim_param(std::get<1>(size));
  }
}

void add_entry(::onnx::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key), entry.set_value(value);
}

std::vector<std::string> names_of_values(const Graph& graph) {
  std::vector<std::string> names(graph.constants.size());
  for (size_t value = 0; value < names.size(); ++value) names[value] = fmt::format("/{}", value);
  for (const Port& port : graph.inputs) names[port.value] = port.name;
  for (const Port& port : graph.outputs) names[port.value] = port.name;
  return names;
}

ModelProto without_constants(const Graph& graph, const std::vector<std::string>& names) {
  ModelProto model;
  model.set_ir_version(ir_version);
  model.set_producer_name("paddle-dp");
  model.add_opset_import()->set_version(opset);
  for (const auto& [key, value] : graph.metadata) add_entry(*model.add_metadata_props(), key, value);
  auto& proto = *model.mutable_graph();
  proto.set_name("main");
  for (const Port& port : graph.inputs) describe(*proto.add_input(), port);
  for (const Port& port : graph.outputs) describe(*proto.add_output(), port);
  for (const Node& node : graph.nodes) {
    auto& added = *proto.add_node();
    added.set_op_type(node.type);
    added.set_name(fmt::format("{}_{}", node.type, proto.node_size()));
    for (const int input : node.inputs) added.add_input(input == absent ? "" : names[input]);
    for (const int output : node.outputs) added.add_output(names[output]);
    for (const auto& [name, value] : node.attributes) {
      AttributeProto& attribute = *added.add_attribute();
      attribute.set_name(name);
      std::visit([&](const auto& held) { set(attribute, held); }, value);
    }
  }
  return model;
}

class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& path) : name_(path.filename()), file_(path) {}

  void add(::onnx::TensorProto& tensor, std::string_view bytes) {
    constexpr size_t page = 4096;  // So that an engine can map the file.
    tensor.set_data_location(::onnx::TensorProto::EXTERNAL);
    add_entry(*tensor.add_external_data(), "location", name_);
    add_entry(*tensor.add_external_data(), "offset", std::to_string(size_));
    add_entry(*tensor.add_external_data(), "length", std::to_string(bytes.size()));
    const std::string padding(-bytes.size() % page, '\0');
    file_.write(bytes);
    file_.write(padding);
    size_ += bytes.size() + padding.size();
  }
  void commit() { file_.commit(); }

 private:
  std::string name_;
  ReplacingFile file_;
  size_t size_ = 0;
};

}  // namespace
}  // namespace paddle_dp::onnx

// Protobuf merges messages that follow one another, so each constant is a model of its own, and memory holds only one.
void paddle_dp_write_onnx(const paddle_dp::onnx::Graph& graph, const std::filesystem::path& path,
                          int64_t most_bytes_inside) {
  using namespace paddle_dp;
  using namespace paddle_dp::onnx;
  constexpr int64_t most_that_protobuf_reads = 2'100'000'000;
  constexpr size_t least_external_bytes = 1024;  // Shape inference reads only the constants inside.
  int64_t total = 0;
  for (const Tensor& constant : graph.constants) total += constant ? constant.bytes() : 0;
  std::optional<ExternalData> external;
  if (total > std::min(most_bytes_inside, most_that_protobuf_reads)) external.emplace(path.string() + ".data");
  const std::vector<std::string> names = names_of_values(graph);
  ReplacingFile file(path);
  file.write(without_constants(graph, names).SerializeAsString());
  for (size_t value = 0; value < names.size(); ++value) {
    if (!graph.constants[value]) continue;
    const Tensor flat = peek(graph.constants[value]).to(cpu).contiguous();
    const std::string_view bytes(flat.data<char>(), flat.bytes());
    ModelProto piece;
    auto& tensor = *piece.mutable_graph()->add_initializer();
    tensor.set_name(names[value]);
    tensor.set_data_type(static_cast<int32_t>(element_type(flat.dtype())));
    tensor.mutable_dims()->Add(flat.shape().begin(), flat.shape().end());
    if (external && bytes.size() >= least_external_bytes) {
      external->add(tensor, bytes);
    } else {
      tensor.set_raw_data(std::string(bytes));
    }
    file.write(piece.SerializeAsString());
  }
  if (external) external->commit();
  file.commit();
}
