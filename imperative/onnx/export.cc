#include <set>

#include <paddle_dp/onnx.h>
#include <paddle_dp/ops.h>

#include "imperative/onnx/merge.h"
#include "imperative/onnx/simplify.h"
#include "imperative/onnx/writer/entry.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/module.h"
#include "runtime/core/axis.h"
#include "runtime/core/format.h"

namespace paddle_dp::onnx {
namespace {

// Four sizes, odd and even and far enough apart that a stride cannot hide their difference. Where the limits allow, no
// other axis has them, and none is 1, since ops take short cuts when sizes are equal or broadcast.
std::array<int64_t, 4> sizes_to_trace(const std::string& axis, int64_t example, SizeLimits limits,
                                      std::set<int64_t>& used) {
  require(limits.multiple > 0 && limits.most / limits.multiple >= 5,
          "export: the limits of '{}' must allow five sizes, not multiples of {} up to {}. Make it a fixed axis", axis,
          limits.multiple, limits.most);
  const int64_t most = limits.most / limits.multiple;
  const int64_t base = std::clamp<int64_t>(example / limits.multiple, 2, std::max<int64_t>((most - 3) / 2, 2));
  std::array sizes{base, 2 * base + 3, base + base / 2 + 3, base + 1};
  for (size_t i = 0; i < sizes.size(); ++i) {
    int64_t& size = sizes[i];
    while (used.contains(size * limits.multiple)) size += 2;
    const auto is_own = [&] { return std::count(sizes.begin(), sizes.begin() + i, size * limits.multiple) > 0; };
    if (size > most) {
      for (size = most; size > 2 && used.contains(size * limits.multiple);) --size;
      while (is_own()) ++size;
    }
    size *= limits.multiple;
    used.insert(size);
  }
  return sizes;
}

Runs plan_runs(const std::vector<Input>& inputs, const ExportOptions& options) {
  Runs runs;
  std::map<std::string, std::array<int64_t, 4>> sizes;
  std::set<int64_t> used;
  for (const Input& input : inputs) {
    require(static_cast<bool>(input.example), "export: the input '{}' has no example", input.name);
    for (const auto& [axis, name] : input.dynamic_axes) {
      const int64_t example = input.example.size(axis_of("export", input.example, axis));
      require(!name.empty(), "export: a dynamic axis of '{}' has no name", input.name);
      if (sizes.contains(name)) continue;
      const auto limits = options.limits.find(name);
      sizes[name] = sizes_to_trace(name, example, limits != options.limits.end() ? limits->second : SizeLimits{}, used);
      runs.axes.push_back(name);
    }
  }
  for (const auto& [name, limits] : options.limits)
    require(sizes.contains(name), "export: there are limits for '{}', but no input has such an axis", name);
  const auto all_at = [&](int level) {
    AxisSizes chosen;
    for (const auto& [name, four] : sizes) chosen[name] = four[level];
    return chosen;
  };
  runs.sizes = {all_at(0)};
  for (const std::string& name : runs.axes) runs.sizes.emplace_back(all_at(0))[name] = sizes[name][1];
  runs.sizes.push_back(all_at(2));
  if (!runs.axes.empty()) runs.sizes.push_back(all_at(3));
  return runs;
}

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
  return values.clone();
}

std::vector<Tensor> examples_at(const AxisSizes& sizes, const std::vector<Input>& inputs,
                                const ExportOptions& options) {
  std::vector<Tensor> examples(inputs.size());
  std::ranges::transform(inputs, examples.begin(), [&](const Input& input) { return resized(input, sizes); });
  if (!options.make_examples) return examples;
  std::vector<Tensor> made = options.make_examples(sizes);
  require(std::ranges::equal(made, examples, {}, &Tensor::shape, &Tensor::shape),
          "export: make_examples must give a tensor for each input, with the sizes that it is asked for");
  return made;
}

TracedRun trace(const Function& function, std::vector<Tensor> examples, DerivedConstants& derived) {
  Trace tracing(derived);
  for (Tensor& example : examples) example = tracing.add_input(example);
  for (const Variable& output : function(examples)) {
    require(static_cast<bool>(output), "export: output {} of the function is undefined", tracing.run.outputs.size());
    tracing.run.outputs.push_back(tracing.value_of(output.value()));
  }
  require(!tracing.run.outputs.empty(), "export: the function has no output");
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
  require(!is_exporting(), "export: the function starts another export");
  require(!path.empty(), "export: the file needs a name");
  check_writable(path);
  const auto write = PADDLE_DP_MODULE_FUNCTION("onnx", paddle_dp_write_onnx);
  const NoGrad unrecorded;
  const Autocast in_full(std::nullopt);
  Runs runs = plan_runs(inputs, options);
  DerivedConstants derived;
  for (const AxisSizes& sizes : runs.sizes) {
    TracedRun run;
    try {
      run = trace(function, examples_at(sizes, inputs, options), derived);
    } catch (const InvalidArgument& error) {
      if (std::string_view(error.what()).starts_with("export:") || runs.axes.empty()) throw;
      fail("export: the function fails at {}: {}. If it takes only some sizes, say which in ExportOptions::limits",
           runs.describe(runs.traced.size()), error.what());
    }
    runs.add(std::move(run));
  }
  Graph graph = merge(runs, inputs);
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
