#include <set>

#include <paddle_dp/onnx.h>
#include <paddle_dp/ops.h>

#include "imperative/onnx/merge.h"
#include "imperative/onnx/refusal.h"
#include "imperative/onnx/run_plan.h"
#include "imperative/onnx/simplify.h"
#include "imperative/onnx/writer/entry.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/module.h"
#include "runtime/core/format.h"

namespace paddle_dp::onnx {
namespace {

Tensor resized(const Input& input, const AxisSizes& sizes) {
  Tensor values = input.example;
  for (const auto& [axis, name] : input.dynamic_axes) {
    if (values.numel() == 0) {
      values = Tensor::zeros(values.shape().with(axis, sizes.at(name)), values.dtype(), values.device());
      continue;
    }
    std::vector<int64_t> entries(sizes.at(name));
    for (int64_t i = 0; i < std::ssize(entries); ++i) entries[i] = i % values.size(axis);
    values = index_select(values, axis, Tensor::from(entries)).value();
  }
  return values;
}

std::vector<Tensor> examples_at(const AxisSizes& sizes, const std::vector<Input>& inputs,
                                const ExportOptions& options) {
  std::vector<Tensor> examples(inputs.size());
  std::ranges::transform(inputs, examples.begin(), [&](const Input& input) { return resized(input, sizes); });
  if (!options.make_examples) return examples;
  std::vector<Tensor> made = options.make_examples(sizes);
  require<Refusal>(std::ranges::equal(made, examples, {}, &Tensor::shape, &Tensor::shape),
                   "export: make_examples must give a tensor for each input, with the sizes that it is asked for");
  return made;
}

TracedRun trace(const Function& function, std::vector<Tensor> examples, size_t run, DerivedConstants& derived) {
  // A value that leaves the trace unseen, as through another thread, then returns as a constant that changes.
  for (Tensor& example : examples)
    example = is_floating(example.dtype()) ? example + static_cast<double>(run % 4) / 64 : example.clone();
  Trace tracing(derived);
  for (Tensor& example : examples) example = tracing.add_input(example);
  for (const Variable& output : function(examples)) {
    require<Refusal>(static_cast<bool>(output), "export: output {} of the function is undefined",
                     tracing.run.outputs.size());
    tracing.run.outputs.push_back(tracing.value_of(output.value()));
  }
  require<Refusal>(!tracing.run.outputs.empty(), "export: the function has no output");
  return std::move(tracing.run);
}

// In ONNX a value has one name, and a node makes each output.
void name_outputs(Graph& graph, const std::vector<std::string>& names) {
  const size_t count = graph.outputs.size();
  require(names.empty() || names.size() == count, "export: there are {} names for {} outputs", names.size(), count);
  std::set<int> named;
  for (const Port& input : graph.inputs) named.insert(input.value);
  for (size_t i = 0; i < count; ++i) {
    Port& output = graph.outputs[i];
    output.name = !names.empty() ? names[i] : count == 1 ? "output" : fmt::format("output_{}", i);
    if (named.insert(output.value).second && !graph.constants[output.value]) continue;
    const int source = std::exchange(output.value, static_cast<int>(graph.constants.size()));
    graph.constants.emplace_back();
    graph.nodes.push_back({"Identity", {source}, {}, {output.value}, "output"});
  }
  std::set<std::string> seen;
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports)
      require(!port.name.empty() && port.name[0] != '/' && seen.insert(port.name).second,
              "export: each input and output needs a name of its own, which does not begin with a slash, not '{}'",
              port.name);
  }
}

}  // namespace

void export_function(const std::filesystem::path& path, const std::vector<Input>& inputs, const Function& function,
                     const ExportOptions& options) {
  require<Refusal>(!is_exporting(), "export: the function starts another export");
  require(!path.empty(), "export: the file needs a name");
  check_writable(path);
  const auto write = PADDLE_DP_MODULE_FUNCTION("onnx", paddle_dp_write_onnx);
  const NoGrad unrecorded;
  const Autocast in_full(std::nullopt);
  const RunPlan plan(inputs, options.limits);
  Runs runs{plan.axis_names()};
  DerivedConstants derived;
  const auto run_at = [&](const AxisSizes& sizes) {
    runs.sizes.push_back(sizes);
    try {
      runs.add(trace(function, examples_at(sizes, inputs, options), runs.traced.size(), derived));
    } catch (const Refusal&) {
      throw;
    } catch (const InvalidArgument& error) {
      if (runs.axes.empty()) throw;
      fail("export: the function fails at {}: {}. If it takes only some sizes, say which in ExportOptions::limits",
           runs.describe(runs.traced.size()), error.what());
    }
  };
  std::ranges::for_each(plan.first_runs(), run_at);
  const std::set<std::string> doubtful = merge(runs, inputs, /*may_guess=*/true).doubtful_axes;
  std::ranges::for_each(plan.probes(doubtful), run_at);
  Graph graph = merge(runs, inputs, /*may_guess=*/false).graph;
  simplify(graph);
  name_outputs(graph, options.outputs);
  graph.metadata = options.metadata;
  write(graph, path, options.most_bytes_inside);
}

void export_model(const std::filesystem::path& path, const std::function<Variable(const Variable&)>& model,
                  const Input& input, const ExportOptions& options) {
  export_function(
      path, {input}, [&](const std::vector<Tensor>& inputs) { return std::vector{model(inputs[0])}; }, options);
}

}  // namespace paddle_dp::onnx
