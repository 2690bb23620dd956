// The only file that knows the difference between versions 2 and 3 of oneDNN's API.
#include "runtime/cpu/onednn_convolution.h"

#include <map>

#include <oneapi/dnnl/dnnl.hpp>

namespace paddle_dp {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto direct = dnnl::algorithm::convolution_direct;

const dnnl::engine& engine() {
  static const auto& cpu_engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return cpu_engine;
}

// Builds the description of a `Primitive`; `hint` is the forward description that a backward one needs.
template <class Primitive, class... Hint>
auto describe(const dnnl::primitive_attr& attributes, const auto& arguments, const Hint&... hint) {
  using Description = typename Primitive::primitive_desc;
  const auto build = [&](const auto&... argument) {
#if DNNL_VERSION_MAJOR >= 3
    return Description(engine(), argument..., hint..., attributes);
#else
    return Description(typename Primitive::desc(argument...), attributes, engine(), hint...);
#endif
  };
  return std::apply(build, arguments);
}

dnnl::primitive_attr attributes_with(bool relu) {
  dnnl::post_ops after;
#if DNNL_VERSION_MAJOR >= 3
  if (relu) after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
#else
  if (relu) after.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
#endif
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // So that it comes from the caching allocator.
  return attributes;
}

enum class Pass { forward, input_gradient, weight_gradient };

struct ConvolutionProblem {
  Pass pass;
  ConvolutionGeometry geometry;
  Shape input, weight, output;
  bool bias = false, relu = false;

  std::vector<int64_t> key() const {
    std::vector<int64_t> numbers{static_cast<int64_t>(pass), bias, relu, geometry.groups, cpu_threads()};
    for (const auto& pair : {geometry.stride, geometry.padding, geometry.dilation}) {
      numbers.insert(numbers.end(), pair.begin(), pair.end());
    }
    for (const Shape& shape : {input, weight}) numbers.insert(numbers.end(), shape.begin(), shape.end());
    return numbers;
  }
};

struct ConvolutionPlan {
  dnnl::primitive primitive;
  Layout input, output, bias, plain_weight, packed_weight, scratch;
  dnnl::reorder repack;  // From plain to packed weights, or back for their gradient.
};

ConvolutionPlan make_plan(const ConvolutionProblem& problem) {
  const auto dims = [](const auto& values) { return dnnl::memory::dims(values.begin(), values.end()); };
  const ConvolutionGeometry& geometry = problem.geometry;
  dnnl::memory::dims weight = dims(problem.weight);
  if (geometry.groups > 1) {
    weight[0] /= geometry.groups;
    weight.insert(weight.begin(), geometry.groups);
  }
  ConvolutionPlan plan{.input = {dims(problem.input), f32, Tag::nhwc},
                       .output = {dims(problem.output), f32, Tag::nhwc},
                       .bias = problem.bias ? Layout({problem.weight[0]}, f32, Tag::x) : Layout(),
                       .plain_weight = {weight, f32, geometry.groups > 1 ? Tag::goihw : Tag::oihw}};
  const Layout any_weight(weight, f32, Tag::any);
  const dnnl::memory::dims gaps{geometry.dilation[0] - 1, geometry.dilation[1] - 1};
  const auto with_geometry = [&](const auto&... leading) {
    return std::tuple(leading..., plan.output, dims(geometry.stride), gaps, dims(geometry.padding),
                      dims(geometry.padding));
  };
  const auto adopt = [&](const auto& description, const Layout& packed_weight) {
    plan.primitive = dnnl::primitive(description);
    plan.packed_weight = packed_weight;
    plan.scratch = description.scratchpad_desc();
  };

  const dnnl::primitive_attr attributes = attributes_with(problem.relu);
  const auto forward = describe<dnnl::convolution_forward>(
      attributes, with_geometry(dnnl::prop_kind::forward_training, direct, plan.input, any_weight, plan.bias));
  const auto backward = with_geometry(direct, plan.input, any_weight);
  if (problem.pass == Pass::forward) {
    adopt(forward, forward.weights_desc());
  } else if (problem.pass == Pass::input_gradient) {
    const auto description = describe<dnnl::convolution_backward_data>(attributes, backward, forward);
    adopt(description, description.weights_desc());
  } else {
    const auto description = describe<dnnl::convolution_backward_weights>(attributes, backward, forward);
    adopt(description, description.diff_weights_desc());
  }
  const bool unpacks = problem.pass == Pass::weight_gradient;
  plan.repack = dnnl::reorder({engine(), unpacks ? plan.packed_weight : plan.plain_weight, engine(),
                               unpacks ? plan.plain_weight : plan.packed_weight});
  return plan;
}

const ConvolutionPlan& plan_for(const ConvolutionProblem& problem) {
  constexpr size_t most_plans = 1024;  // Images of ever new sizes must not fill the memory.
  thread_local std::map<std::vector<int64_t>, ConvolutionPlan> plans;
  std::vector<int64_t> key = problem.key();
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == most_plans) plans.clear();
  return plans.emplace(std::move(key), make_plan(problem)).first->second;
}

// `input`, `weight` and `output` are the values or their gradients, as the pass has it.
void execute(Pass pass, const ConvolutionGeometry& geometry, const Tensor& input, const Tensor& weight,
             const Tensor& output, const Tensor& bias = {}, bool relu = false) {
  const ConvolutionProblem problem{pass, geometry, input.shape(), weight.shape(), output.shape(), bool{bias}, relu};
  const ConvolutionPlan& plan = plan_for(problem);
  const auto room_for = [](const Layout& layout) {
    return Tensor::empty({static_cast<int64_t>(layout.get_size())}, uint8);
  };
  const auto memory = [](const Layout& layout, const Tensor& tensor) {
    return dnnl::memory(layout, engine(), tensor.address());
  };
  const Tensor packed_room = room_for(plan.packed_weight);
  const Tensor scratch = room_for(plan.scratch);
  dnnl::memory plain = memory(plan.plain_weight, weight);
  dnnl::memory packed = memory(plan.packed_weight, packed_room);
  dnnl::stream stream(engine());
  if (pass != Pass::weight_gradient) plan.repack.execute(stream, plain, packed);
  plan.primitive.execute(stream,
                         {{pass == Pass::input_gradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, memory(plan.input, input)},
                          {pass == Pass::weight_gradient ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, packed},
                          {pass == Pass::forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, memory(plan.output, output)},
                          {DNNL_ARG_BIAS, memory(plan.bias, bias)},
                          {DNNL_ARG_SCRATCHPAD, memory(plan.scratch, scratch)}});
  if (pass == Pass::weight_gradient) plan.repack.execute(stream, packed, plain);
  stream.wait();
}

}  // namespace

void run_on_onednn(const Convolution& op) {
  execute(Pass::forward, op.geometry, op.input, op.weight, op.output, op.bias, op.relu);
}

void run_on_onednn(const ConvolutionInputGradient& op) {
  execute(Pass::input_gradient, op.geometry, op.input_gradient, op.weight, op.output_gradient);
}

void run_on_onednn(const ConvolutionWeightGradient& op) {
  execute(Pass::weight_gradient, op.geometry, op.input, op.weight_gradient, op.output_gradient);
}

}  // namespace paddle_dp
