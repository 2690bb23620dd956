#pragma once

#include <paddle_dp/nn.h>

namespace paddle_dp::models {

/// "small", "resnet18", "resnet50" and "seresnext50".
extern const std::vector<std::string> resnet_architectures;

/// A residual network, with the names that torchvision and timm give its parameters.
nn::Sequential resnet(const std::string& architecture, int64_t channels, int64_t classes, Generator rng);

/// Those of the last layer, "fc".
std::vector<Variable> head_parameters(const nn::Module& net);

/// Leaves only the last layer to be trained. The batch norms use their running statistics, and keep them.
void freeze_backbone(const nn::Module& net);

/// The architecture that weights with these names would be of.
std::string resnet_architecture_of(const NamedTensors& weights);

}  // namespace paddle_dp::models
