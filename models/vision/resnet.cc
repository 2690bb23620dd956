#include <paddle_dp/programs/vision/resnet.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

struct ResNetPlan {
  int64_t stem;
  /// Whether the stem quarters the image's sides.
  bool shrinks;
  std::vector<int> blocks_of_stage;
  bool bottleneck = false;
  /// Of a bottleneck's middle convolution, which groups make twice as wide.
  int64_t groups = 1;
  bool excites = false;
};

ResNetPlan plan_of(const std::string& architecture) {
  if (architecture == "small") return {16, false, {1, 1, 1}};
  if (architecture == "resnet18") return {64, true, {2, 2, 2, 2}};
  if (architecture == "resnet50") return {64, true, {3, 4, 6, 3}, true};
  require(architecture == "seresnext50", "'{:.40}' is not a residual network", architecture);
  return {64, true, {3, 4, 6, 3}, true, 32, true};
}

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t window, Generator& rng, int64_t stride = 1,
                       int64_t groups = 1) {
  return {inputs, outputs, window, rng, {.stride = stride, .padding = window / 2, .groups = groups, .bias = false}};
}

nn::BatchNorm norm_and_relu(int64_t channels) { return nn::BatchNorm{channels, {.activation = Activation::relu}}; }

// Scales each channel by a gate that is computed from all channels' means.
struct SqueezeExcitation : nn::Module {
  SqueezeExcitation(int64_t channels, Generator& rng)
      : gate(add_module(
            "", nn::Sequential{nn::AdaptiveAvgPool2d{1},
                               {"fc1", nn::Conv2d{channels, channels / 16, 1, rng, {.activation = Activation::relu}}},
                               {"fc2", nn::Conv2d{channels / 16, channels, 1, rng}},
                               nn::Sigmoid{}})) {}
  Variable operator()(const Variable& x) const { return x * gate(x); }

  nn::Sequential gate;
};

// `body` ends with a convolution. Its norm also adds the shortcut and rectifies, unless an excitation comes between.
struct Residual : nn::Module {
  Residual(const ResNetPlan& plan, const nn::Sequential& body, int64_t inputs, int64_t outputs, int64_t stride,
           Generator& rng)
      : body(add_module("", body)),
        norm(add_module(plan.bottleneck ? "bn3" : "bn2",
                        plan.excites ? nn::BatchNorm{outputs} : norm_and_relu(outputs))) {
    if (plan.excites) excitation.emplace(add_module("se", SqueezeExcitation{outputs, rng}));
    if (inputs == outputs) return;
    shortcut.emplace(
        add_module("downsample", nn::Sequential{convolution(inputs, outputs, 1, rng, stride), nn::BatchNorm{outputs}}));
  }

  Variable operator()(const Variable& x) const {
    const Variable branch = body(x);
    const Variable skipped = shortcut ? (*shortcut)(x) : x;
    return excitation ? relu((*excitation)(norm(branch)) + skipped) : norm(branch, skipped);
  }

  nn::Sequential body;
  nn::BatchNorm norm;
  std::optional<SqueezeExcitation> excitation;
  std::optional<nn::Sequential> shortcut;
};

nn::Sequential basic_body(int64_t inputs, int64_t outputs, int64_t stride, Generator& rng) {
  return {{"conv1", convolution(inputs, outputs, 3, rng, stride)},
          {"bn1", norm_and_relu(outputs)},
          {"conv2", convolution(outputs, outputs, 3, rng)}};
}

nn::Sequential bottleneck_body(const ResNetPlan& plan, int64_t inputs, int64_t outputs, int64_t stride,
                               Generator& rng) {
  const int64_t middle = outputs / (plan.groups > 1 ? 2 : 4);
  return {{"conv1", convolution(inputs, middle, 1, rng)},
          {"bn1", norm_and_relu(middle)},
          {"conv2", convolution(middle, middle, 3, rng, stride, plan.groups)},
          {"bn2", norm_and_relu(middle)},
          {"conv3", convolution(middle, outputs, 1, rng)}};
}

Residual residual_block(const ResNetPlan& plan, int64_t inputs, int64_t outputs, int64_t stride, Generator& rng) {
  const nn::Sequential body =
      plan.bottleneck ? bottleneck_body(plan, inputs, outputs, stride, rng) : basic_body(inputs, outputs, stride, rng);
  return {plan, body, inputs, outputs, stride, rng};
}

}  // namespace

const std::vector<std::string> resnet_architectures{"small", "resnet18", "resnet50", "seresnext50"};

nn::Sequential resnet(const std::string& architecture, int64_t channels, int64_t classes, Generator rng) {
  const ResNetPlan plan = plan_of(architecture);
  nn::Sequential net{{"conv1", convolution(channels, plan.stem, plan.shrinks ? 7 : 3, rng, plan.shrinks ? 2 : 1)},
                     {"bn1", norm_and_relu(plan.stem)}};
  if (plan.shrinks) net.append(nn::MaxPool2d{3, {.stride = 2, .padding = 1}});
  int64_t width = plan.stem;
  for (size_t stage = 0; stage < plan.blocks_of_stage.size(); ++stage) {
    const int64_t outputs = (plan.bottleneck ? 4 : 1) * plan.stem << stage;
    nn::Sequential blocks;
    for (int block = 0; block < plan.blocks_of_stage[stage]; ++block)
      blocks.append(residual_block(plan, std::exchange(width, outputs), outputs, stage > 0 && block == 0 ? 2 : 1, rng));
    net.append({fmt::format("layer{}", stage + 1), blocks});
  }
  net.append(nn::AdaptiveAvgPool2d{1});
  net.append(nn::Flatten{});
  net.append({"fc", nn::Linear{width, classes, rng}});
  return net;
}

std::vector<Variable> head_parameters(const nn::Module& net) {
  std::vector<Variable> head;
  for (const auto& [name, parameter] : net.named_parameters()) {
    if (name.starts_with("fc.")) head.push_back(parameter);
  }
  return head;
}

void freeze_backbone(const nn::Module& net) {
  net.freeze();
  for (const Variable& parameter : head_parameters(net)) parameter.set_requires_grad(true);
  net.eval();  // The last layer is the same in both modes.
}

std::string resnet_architecture_of(const NamedTensors& weights) {
  if (weights.contains("layer1.0.se.fc1.weight")) return "seresnext50";
  if (weights.contains("layer1.0.conv3.weight")) return "resnet50";
  return weights.contains("layer4.0.conv1.weight") ? "resnet18" : "small";
}

}  // namespace paddle_dp::models
