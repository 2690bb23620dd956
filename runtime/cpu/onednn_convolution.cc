#include "runtime/cpu/onednn_convolution.h"

#include "runtime/cpu/onednn.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

using namespace onednn;
using Tag = dnnl::memory::format_tag;
constexpr auto direct = dnnl::algorithm::convolution_direct;

enum class Pass { forward, input_gradient, weight_gradient };

struct ConvolutionProblem {
  Pass pass;
  ConvolutionGeometry geometry;
  Shape input, weight, output;
  DType dtype;
  bool bias = false;

  std::vector<int64_t> key() const {
    std::vector<int64_t> numbers{static_cast<int64_t>(pass), bias, geometry.groups, static_cast<int64_t>(dtype)};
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

// For a weight gradient over one row, oneDNN's AVX2 kernel takes about twice as long as its matrix product does. The
// product first copies out all of a sample's windows.
bool is_faster_as_product(const ConvolutionProblem& problem, std::string_view kernel) {
  constexpr int64_t most_copied = 1 << 24;
  return kernel == "jit:avx2" && problem.input[2] == 1 && problem.output[2] == 1 &&
         problem.output[3] * problem.weight.with(0, 1).numel() <= most_copied;
}

ConvolutionPlan make_plan(const ConvolutionProblem& problem) {
  const auto type = type_of(problem.dtype);
  const ConvolutionGeometry& geometry = problem.geometry;
  dnnl::memory::dims weight = dims(problem.weight);
  if (geometry.groups > 1) {
    weight[0] /= geometry.groups;
    weight.insert(weight.begin(), geometry.groups);
  }
  ConvolutionPlan plan{.input = {dims(problem.input), type, Tag::nhwc},
                       .output = {dims(problem.output), type, Tag::nhwc},
                       .bias = problem.bias ? Layout({problem.weight[0]}, type, Tag::x) : Layout(),
                       .plain_weight = {weight, type, geometry.groups > 1 ? Tag::goihw : Tag::oihw}};
  const Layout any_weight(weight, type, Tag::any);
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

  const dnnl::primitive_attr attributes = common_attributes();
  const auto forward = describe<dnnl::convolution_forward>(
      attributes, with_geometry(dnnl::prop_kind::forward_training, direct, plan.input, any_weight, plan.bias));
  const auto backward = with_geometry(direct, plan.input, any_weight);
  if (problem.pass == Pass::forward) {
    adopt(forward, forward.weights_desc());
  } else if (problem.pass == Pass::input_gradient) {
    const auto description = describe<dnnl::convolution_backward_data>(attributes, backward, forward);
    adopt(description, description.weights_desc());
  } else {
    auto description = describe<dnnl::convolution_backward_weights>(attributes, backward, forward);
    if (is_faster_as_product(problem, description.impl_info_str())) {
      const Layout product(weight, type, geometry.groups > 1 ? Tag::hwigo : Tag::hwio);  // Which selects that kernel.
      description =
          describe<dnnl::convolution_backward_weights>(attributes, with_geometry(direct, plan.input, product), forward);
    }
    adopt(description, description.diff_weights_desc());
  }
  const bool unpacks = problem.pass == Pass::weight_gradient;
  plan.repack = dnnl::reorder({engine(), unpacks ? plan.packed_weight : plan.plain_weight, engine(),
                               unpacks ? plan.plain_weight : plan.packed_weight});
  return plan;
}

// `input`, `weight` and `output` are the values or their gradients, as the pass has it.
void execute(Pass pass, const ConvolutionGeometry& geometry, const Tensor& input, const Tensor& weight,
             const Tensor& output, const Tensor& bias = {}) {
  const ConvolutionProblem problem{pass,           geometry,      input.shape(),          weight.shape(),
                                   output.shape(), input.dtype(), static_cast<bool>(bias)};
  const ConvolutionPlan& plan = cached_plan(problem.key(), [&] { return make_plan(problem); });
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
  execute(Pass::forward, op.geometry, op.input, op.weight, op.output, op.bias);
  if (op.relu) launch(Map<fn::Relu>{{}, {op.output}, op.output});
}

void run_on_onednn(const ConvolutionInputGradient& op) {
  execute(Pass::input_gradient, op.geometry, op.input_gradient, op.weight, op.output_gradient);
}

void run_on_onednn(const ConvolutionWeightGradient& op) {
  // For a strided 1x1 filter, oneDNN gathers the pixels into a workspace, and writes past its end if the channels do
  // not fill a vector. So we gather them.
  constexpr int64_t widest_vector = 16;
  const Shape& filter = op.weight_gradient.shape();
  ConvolutionGeometry geometry = op.geometry;
  Tensor input = op.input;
  if (filter[2] * filter[3] == 1 && geometry.padding == std::array<int64_t, 2>{} && filter[1] % widest_vector != 0) {
    for (const int axis : {2, 3})
      input = input.slice(axis, 0, op.output_gradient.size(axis), std::exchange(geometry.stride[axis - 2], 1));
    input = channels_last(input);
  }
  execute(Pass::weight_gradient, geometry, input, op.weight_gradient, op.output_gradient);
}

}  // namespace paddle_dp
