// Runs ops for op_runner.py. Each request on the standard input gets a reply on the standard output. Both are a line
// of JSON, followed by the bytes of the tensors that it lists.
//
// A request names an op and its arguments. The reply has the outputs "out.0", "out.1", ..., or else an "error". If the
// request has seeds "seed.0", "seed.1", ..., the reply also has each floating input's gradient under the input's name.
#include "tests/peers/run_ops.h"

#include <iostream>

#include <nlohmann/json.hpp>
#include <paddle_dp/custom_op.h>

namespace paddle_dp::test {

Variable Call::variable(const std::string& name) const {
  return variables.contains(name) ? variables.at(name) : Variable{};
}

Operand Call::operand(int input) const {
  const std::string name = std::to_string(input);
  return has(name) ? Operand(number(name)) : Operand(variables.at(name));
}

std::vector<Variable> Call::inputs() const {
  std::vector<Variable> all;
  for (int i = 0; (*this)[i]; ++i) all.push_back((*this)[i]);
  return all;
}

std::vector<int64_t> Call::integers(const std::string& name) const {
  std::vector<int64_t> all;
  for (const Scalar& each : numbers.at(name)) all.push_back(each.whole().value());
  return all;
}

bool Call::says(const std::string& name, const std::string& word) const {
  return words.contains(name) && words.at(name) == word;
}

std::optional<int64_t> Call::optional(const std::string& name) const {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

void Call::load(const nn::Module& layer) {
  layer.train(flag("training"));
  if (layer.state().empty()) return;
  layer.to(variables.at("state." + layer.named_parameters().front().first).dtype());
  for (const auto& [name, tensor] : layer.state()) tensor.copy_from(variables.at("state." + name).value());
  for (const auto& [name, parameter] : layer.named_parameters()) reported.emplace_back("state." + name, parameter);
  for (const auto& [name, buffer] : layer.named_buffers()) reported.emplace_back("state." + name, buffer);
}

namespace {

using nlohmann::json;

Tensor read_tensor(const json& description) {
  for (const DType dtype : {float16, bfloat16, float32, float64, uint8, int32, int64}) {
    if (description.at("dtype").get<std::string>() != to_string(dtype)) continue;
    Tensor tensor = Tensor::empty(Shape(description.at("shape").get<std::vector<int64_t>>()), dtype);
    std::cin.read(tensor.data<char>(), tensor.bytes());
    return tensor;
  }
  throw std::runtime_error("unknown type in " + description.dump());
}

// The same values, with the axes in memory in the "order" given and the elements "step" apart. Along the axis
// "broadcast", where the values are equal, they share their memory.
Tensor laid_out(const Tensor& values, const json& layout) {
  if (layout.contains("broadcast")) return values.slice(layout["broadcast"], 0, 1).broadcast_to(values.shape());
  if (!layout.contains("order")) return values;
  const Shape order(layout["order"].get<std::vector<int64_t>>());
  const int64_t step = layout.at("step");
  Shape inverse = order;
  for (int place = 0; place < order.rank(); ++place) inverse[order[place]] = place;
  const Shape shape = values.permute(order).shape();
  const int64_t length = shape[shape.rank() - 1];
  const Tensor memory =
      Tensor::full(shape.with(-1, (length + 1) * step - 1), is_floating(values.dtype()) ? NAN : 99, values.dtype());
  Tensor view = memory.slice(-1, step - 1, length, step).permute(inverse);
  view.copy_from(values);
  return view;
}

// JSON has no infinities, so real numbers come as text.
Scalar read_number(const json& number) {
  if (number.is_string()) return std::strtod(number.get<std::string>().c_str(), nullptr);
  return number.get<int64_t>();
}

Call read_call(const json& request) {
  Call call;
  for (const json& description : request.at("tensors")) {
    const std::string name = description.at("name");
    const Tensor values = read_tensor(description);
    Variable input = laid_out(values, description.at("layout"));
    if (description.at("needs_gradient")) {
      const Variable leaf = call.reported.emplace_back(name, Variable::parameter(values)).second;
      input = record("layout", input.value(), {leaf}, [](Backward& back) { back.add(0, back.gradient()); });
    }
    call.variables[name] = input;
  }
  for (const auto& [name, list] : request.at("numbers").items()) {
    std::vector<Scalar>& numbers = call.numbers[name];
    for (const json& number : list) numbers.push_back(read_number(number));
  }
  request.at("words").get_to(call.words);
  return call;
}

NamedTensors run(const std::function<Results(Call&)>& op, Call& call) {
  NamedTensors tensors;
  const Results results = op(call);
  for (size_t i = 0; i < results.size(); ++i) {
    tensors["out." + std::to_string(i)] = results[i].value();
    const Tensor seed = call.tensor("seed." + std::to_string(i));
    if (seed && results[i].requires_grad() && seed.shape() == results[i].shape())
      results[i].backward({.seed = seed.to(results[i].dtype()), .keep_graph = true});
  }
  for (const auto& [name, leaf] : call.reported) {
    tensors[name] = leaf.value();
    if (leaf.requires_grad()) tensors[name] = leaf.grad() ? leaf.grad() : Tensor::zeros(leaf.shape(), leaf.dtype());
  }
  return tensors;
}

void write_reply(const NamedTensors& tensors) {
  json list = json::array();
  for (const auto& [name, tensor] : tensors) {
    const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
    list.push_back({{"name", name}, {"dtype", to_string(tensor.dtype())}, {"shape", shape}});
  }
  std::cout << json{{"tensors", list}} << '\n';
  for (const auto& [name, tensor] : tensors) std::cout.write(tensor.contiguous().data<char>(), tensor.bytes());
}

void serve() {
  OpTable ops = tensor_ops();
  ops.merge(network_ops());
  ops.merge(layers());
  for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
    const json request = json::parse(line);
    Call call = read_call(request);
    try {
      write_reply(run(ops.at(request.at("op")), call));
    } catch (const InvalidArgument& error) {  // Any other exception is a fault, and ends the program.
      std::cout << json{{"error", error.what()}} << '\n';
    }
  }
}

}  // namespace
}  // namespace paddle_dp::test

int main() {
  std::ios::sync_with_stdio(false);
  try {
    paddle_dp::test::serve();
  } catch (const std::exception& error) {
    std::cerr << "run_ops: " << error.what() << '\n';
    return 1;
  }
}
