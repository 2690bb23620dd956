#include <set>

#include <paddle_dp/onnx_mapping.h>

#include "imperative/onnx/refusal.h"
#include "imperative/onnx/trace.h"
#include "runtime/base/check.h"

namespace paddle_dp::onnx {

bool is_exporting() { return Trace::current() != nullptr; }

Argument::Argument(const Shape& integers) {
  const capture::Observer::Pause pause;
  tensor = Tensor::from(std::vector<int64_t>(integers.begin(), integers.end()));
}

struct Mapping::Paused : capture::Observer::Pause {};

Mapping::Mapping(std::string_view op)
    : op_(op), trace_(Trace::current()), paused_(trace_ != nullptr ? std::make_unique<Paused>() : nullptr) {}

Mapping::~Mapping() = default;

std::vector<Value> Mapping::add_with_outputs(int count, std::string_view type, const std::vector<Argument>& inputs,
                                             const Attributes& attributes) {
  require(trace_ != nullptr && count > 0, "{}: a Mapping adds nodes only during an export, and with an output", op_);
  Node node{std::string(type), {}, attributes, std::vector(count, absent), op_};
  for (const Argument& input : inputs)
    node.inputs.push_back(input.tensor ? trace_->value_of(input.tensor) : input.value.number);
  while (!node.inputs.empty() && node.inputs.back() == absent) node.inputs.pop_back();
  std::vector<Value> outputs;
  for (const int number : trace_->add(std::move(node))) outputs.push_back({number});
  return outputs;
}

Value Mapping::add(std::string_view type, const std::vector<Argument>& inputs, const Attributes& attributes) {
  static const std::set<std::string_view> conditions{"Less", "LessOrEqual", "Equal", "Not", "And", "Or"};
  const Value output = add_with_outputs(1, type, inputs, attributes)[0];
  if (conditions.contains(type)) trace_->run.values[output.number].dtype = bool8;
  return output;
}

Value Mapping::cast(const Argument& x, DType dtype) {
  require(trace_ != nullptr, "{}: a Mapping adds nodes only during an export", op_);
  Value source{x.tensor ? trace_->value_of(x.tensor) : x.value.number};
  if (source.number == absent) return source;
  TracedRun& run = trace_->run;
  if (run.values[source.number].dtype == dtype) return source;
  // A mask need not pass through uint8 on its way from a comparison.
  if (const int maker = run.values[source.number].node; maker != absent && run.nodes[maker].type == "Cast") {
    if (const int origin = run.nodes[maker].inputs[0]; run.values[origin].dtype == bool8)
      return cast(Value{origin}, dtype);
  }
  source = add("Cast", {source}, {{"to", element_type(dtype)}});
  run.values[source.number].dtype = dtype;
  return source;
}

Tensor Mapping::gives(const Variable& result, Value value) {
  require(trace_ != nullptr && result && value.number != absent, "{}: its Mapping gives no result or no value", op_);
  return trace_->bind(result.value(), value.number);
}

Tensor Mapping::gives_uncomputed(const Tensor& placeholder, Value value) {
  // As with a value that follows from the inputs, the host may not read it, and it is never folded into a constant.
  if (trace_ != nullptr && value.number != absent) trace_->run.values[value.number].depends_on_inputs = true;
  return gives(placeholder, value);
}

Tensor Mapping::derived(const Tensor& weight, const std::function<Tensor()>& make) {
  Tensor& known = trace_->derived[TensorKey(weight)];
  if (!known) known = make();
  return known;
}

bool Mapping::depends_on_inputs(const Tensor& x) const {
  return trace_ != nullptr && x && trace_->run.values[trace_->value_of(x)].depends_on_inputs;
}

void Mapping::refuse(std::string_view reason) const { fail<Refusal>("export: {} {}", op_, reason); }

}  // namespace paddle_dp::onnx
