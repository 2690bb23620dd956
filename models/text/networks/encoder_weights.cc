#include <absl/strings/str_replace.h>

#include "models/text/networks/encoder_shape.h"

namespace paddle_dp {
namespace {

bool is_of_any_head(const std::string& name, const EncoderNames& names) {
  return !name.starts_with(names.body) || name.starts_with(names.body + "pooler.");
}

// Files of the bare encoder have no prefix, and old ones have TensorFlow's names for the norms' tensors.
std::string current_name(std::string name, const EncoderNames& names) {
  absl::StrReplaceAll({{"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}}, &name);
  const auto starts_name = [&](const std::string& start) { return name.starts_with(start); };
  return std::ranges::any_of(std::array<std::string, 3>{"embeddings.", names.blocks, "pooler."}, starts_name)
             ? names.body + name
             : name;
}

}  // namespace

std::vector<std::string> fit_encoder_weights(const nn::Module& model, const EncoderNames& names, bool keeps_classifier,
                                             NamedTensors& tensors) {
  const NamedTensors own = model.state();
  const std::map<std::string, std::string> tied = model.tied_names();
  NamedTensors fitted;
  for (const auto& [stored_name, tensor] : tensors) {
    const std::string name = current_name(stored_name, names);
    const bool is_constant = name.ends_with(".position_ids") || name.ends_with(".token_type_ids");
    const bool is_unused = is_of_any_head(name, names) && !own.contains(name) && !tied.contains(name);
    if (is_constant || is_unused || (!keeps_classifier && name.starts_with(names.classifier + '.'))) continue;
    // A head that has come with an adapter has its current name, and takes the place of the model's own.
    if (name == stored_name || !fitted.contains(name)) fitted[name] = tensor;
  }
  // The decoder's bias has two names, and a file may have either.
  const std::array<std::string, 2> bias_names{names.decoder_bias, names.decoder + ".bias"};
  for (size_t i = 0; i < 2; ++i) {
    if (own.contains(bias_names[i]) && tensors.contains(bias_names[1 - i]))
      fitted.try_emplace(bias_names[i], tensors.at(bias_names[1 - i]));
  }
  std::vector<std::string> fresh;
  for (const auto& [name, tensor] : own) {
    if (is_of_any_head(name, names) && !nn::is_lora_name(name) && fitted.try_emplace(name, tensor).second)
      fresh.push_back(name);
  }
  tensors = std::move(fitted);
  return fresh;
}

}  // namespace paddle_dp
