#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <paddle_dp/variable.h>

/// @file
/// How an op that computes with a kernel, or on the host, tells an export its nodes. One that is written in other ops
/// needs nothing.
///
///     Variable softsign(const Variable& x) {
///       if (onnx::Mapping graph{"softsign"}) return graph.gives(softsign(x), graph.add("Softsign", {x}));
///       ...

namespace paddle_dp::onnx {

class Trace;

/// Whether this thread's ops are being exported. Inside a `Mapping` they are not.
bool is_exporting();

/// A node's output.
struct Value {
  int number = -1;
};

/// A node's input. A tensor that no op has made becomes a constant, and so does a `Shape`, as an int64 vector. Integers
/// in a small constant may be sizes: the export finds out how they follow the inputs' shapes.
struct Argument {
  /// An optional input that is left out. An undefined tensor is one too.
  Argument() = default;
  Argument(Value output) : value(output) {}
  Argument(Tensor given) : tensor(std::move(given)) {}
  Argument(const Variable& given) : tensor(given.value()) {}
  Argument(const Shape& integers);

  Value value;
  Tensor tensor;
};

using Attributes = std::map<std::string, std::variant<int64_t, double, std::string, Shape>>;

/// Converts to true during an export. While it exists, ops run as they do outside one, so an op can call itself for its
/// result.
class Mapping {
 public:
  /// `op` is for messages, and must outlive the export, as a literal does.
  explicit Mapping(std::string_view op);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  explicit operator bool() const { return trace_ != nullptr; }

  /// Adds a node of the standard domain, by the rules of opset 17.
  Value add(std::string_view type, const std::vector<Argument>& inputs, const Attributes& attributes = {});
  std::vector<Value> add_with_outputs(int count, std::string_view type, const std::vector<Argument>& inputs,
                                      const Attributes& attributes = {});
  /// ONNX promotes no types. Its conditions are `bool8`, where ours are uint8.
  Value cast(const Argument& x, DType dtype);

  /// Returns `result`, which later ops then know as `value`. The two must agree in type and shape.
  Tensor gives(const Variable& result, Value value);
  /// The same for an op that skips its work during an export. Only the type and shape of `placeholder` count.
  Tensor gives_uncomputed(const Tensor& placeholder, Value value);

  /// `make()`, which is called once in the whole export for `weight`. It spares each trace a copy of a large constant.
  Tensor derived(const Tensor& weight, const std::function<Tensor()>& make);
  bool depends_on_inputs(const Tensor& x) const;
  /// Throws. `reason` follows the op's name, as in "is in training mode".
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  struct Paused;
  std::string_view op_;
  Trace* trace_;
  std::unique_ptr<Paused> paused_;
};

}  // namespace paddle_dp::onnx
