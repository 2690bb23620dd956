#include <paddle_dp/lora.h>

#include "imperative/autograd/node.h"
#include "imperative/nn/initial_weights.h"
#include "imperative/nn/module_parts.h"
#include "imperative/ops/support.h"
#include "runtime/core/deferred.h"

namespace paddle_dp::nn {
namespace {

constexpr const char* down_name = "lora_A.weight";
constexpr const char* up_name = "lora_B.weight";

using NamedModules = std::vector<std::pair<std::string, Module>>;

void find_linear_layers(const Module& module, const std::string& name, NamedModules& found) {
  const ModuleAccess::Parts& parts = ModuleAccess::parts(module);
  const auto is_this_one = [&](const auto& entry) { return &ModuleAccess::parts(entry.second) == &parts; };
  if (parts.linear && std::ranges::none_of(found, is_this_one)) found.emplace_back(name, module);
  for (const auto& part : parts.in_order) {
    if (part.child)
      find_linear_layers(*part.child, name + (name.empty() || part.name.empty() ? "" : ".") + part.name, found);
  }
}

NamedModules named_linear_layers(const Module& model) {
  NamedModules found;
  find_linear_layers(model, "", found);
  return found;
}

}  // namespace

Tensor LinearParts::merged_weight() const {
  const DType dtype = down.dtype();
  const auto make = [layer = *this, dtype](Range elements) {
    const NoGrad unrecorded;
    const Autocast in_full(std::nullopt);
    const Variable merged = matmul(peek(layer.up.value()) * layer.scale, peek(layer.down.value()));
    const Tensor sum = (merged + peek(layer.weight.value()).to(dtype)).value();
    return sum.reshape({sum.numel()}).slice(0, elements.first, elements.length).to(cpu);
  };
  return deferred_tensor(weight.shape(), dtype, {make});
}

bool is_target(std::string_view name, std::string_view target) {
  return name == target || (name.ends_with(target) && name[name.size() - target.size() - 1] == '.');
}

bool is_lora_name(std::string_view name) { return is_target(name, down_name) || is_target(name, up_name); }

std::vector<std::string> linear_layers(const Module& model) {
  std::vector<std::string> names;
  for (const auto& [name, layer] : named_linear_layers(model)) names.push_back(name);
  return names;
}

void add_lora(const Module& model, const LoraOptions& options, Generator& rng) {
  constexpr int64_t limit = 1 << 16;
  const double alpha = options.alpha.value_or(options.rank);
  require(options.rank >= 1 && options.rank <= limit, "LoRA's rank must be from 1 to {}, not {}", limit, options.rank);
  require(alpha > 0 && std::isfinite(alpha), "LoRA's alpha must be positive, not {}", alpha);
  NamedModules layers = named_linear_layers(model);
  require(!layers.empty(), "add_lora: the model has no Linear layer");
  for (const std::string& target : options.targets) {
    require(std::ranges::any_of(layers, [&](const auto& layer) { return is_target(layer.first, target); }),
            "LoRA's target '{:.80}' is the name of no Linear layer, nor the end of one. The first is '{}'", target,
            layers[0].first);
  }
  std::erase_if(layers, [&](const auto& layer) {
    return !options.targets.empty() &&
           std::ranges::none_of(options.targets, [&](const std::string& end) { return is_target(layer.first, end); });
  });
  for (const auto& [name, parameter] : model.named_parameters())
    require(!is_lora_name(name), "add_lora: the model has an adapter already, with {}", name);

  model.freeze();
  for (const auto& [name, layer] : layers) {
    LinearParts& parts = *ModuleAccess::parts(layer).linear;
    const int64_t outputs = parts.weight.size(0), inputs = parts.weight.size(1);
    const auto add = [&, &owner = layer](const char* own_name, const Tensor& values) {
      const DType dtype = is_stored_narrow(parts.weight) ? float32 : parts.weight.dtype();
      return ModuleAccess::add_parameter(owner, own_name, deferred_or_converted(values, dtype, parts.weight.device()));
    };
    parts.down = add(down_name, uniform_for_fan_in(rng, {options.rank, inputs}, inputs));
    parts.up = add(up_name, Tensor::zeros({outputs, options.rank}));
    parts.scale = alpha / static_cast<double>(options.rank);
  }
}

NamedTensors merged_state(const Module& model) {
  NamedTensors state = model.state();
  std::erase_if(state, [](const auto& entry) { return is_lora_name(entry.first); });
  const std::map<std::string, std::string> tied = model.tied_names();
  for (const auto& [name, layer] : named_linear_layers(model)) {
    const LinearParts& parts = *ModuleAccess::parts(layer).linear;
    if (!parts.down) continue;
    const std::string own = name.empty() ? "weight" : name + ".weight";
    for (const auto& [later, first] : tied) {
      // A layer that was added twice has its adapter under both names too.
      const std::string beside = later.substr(0, later.rfind('.') + 1) + down_name;
      require((later != own && first != own) || tied.contains(beside),
              "the adapter of '{}' cannot be merged, as {} and {} are one tensor", name, first, later);
    }
    state[own] = parts.merged_weight();
  }
  return state;
}

void store_in_16_bits(const Variable& frozen, DType half) {
  autograd::Access::parameter_node(frozen);  // Throws for anything else.
  require(is_half(half) && !frozen.requires_grad() && frozen.rank() == 2 && frozen.dtype() == float32,
          "store_in_16_bits: needs a frozen float32 matrix and a 16-bit type, not {} and {}", frozen.value(), half);
  autograd::Access::rebind(frozen, deferred_or_converted(frozen.value(), half, frozen.device()));
  autograd::Access::stands_for_float32(frozen) = true;
}

}  // namespace paddle_dp::nn
