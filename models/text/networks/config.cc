#include "models/text/networks/config.h"

#include <cmath>

namespace paddle_dp {

Config Config::parse(const std::string& text) {
  Config config(parse_json_object(text));
  require(config["quantization_config"].is_null(),
          "has a quantization_config, and quantised weights are not supported; use the model that they were made from");
  return config;
}

double Config::number(const char* key, std::optional<double> otherwise) const {
  const Json& value = (*this)[key];
  require(!value.is_null() || otherwise, "has no {}", key);
  if (value.is_null()) return *otherwise;
  require(value.is_number(), "has {} = {}, which is not a number", key, shown_json(value));
  require(value >= 0, "has {} = {}, which is negative", key, shown_json(value));
  return value.get<double>();
}

int64_t Config::size(const char* key, std::optional<int64_t> otherwise) const {
  constexpr int largest = 1 << 24;
  const double value = number(key, otherwise);
  require(value >= 1 && value <= largest && value == std::floor(value),
          "has {} = {}, which is not a whole number from 1 to {}", key, value, largest);
  return static_cast<int64_t>(value);
}

bool Config::flag(const char* key, bool otherwise) const {
  const Json& value = (*this)[key];
  require(value.is_null() || value.is_boolean(), "has {} = {}, which is not true or false", key, shown_json(value));
  return value_or(values_, key, otherwise);
}

std::string Config::word(const char* key, const std::string& otherwise) const {
  const Json& value = (*this)[key];
  require(value.is_null() || value.is_string(), "has {} = {}, which is not a text", key, shown_json(value));
  return value_or(values_, key, otherwise);
}

ActivationFunction Config::activation(const char* key, const std::string& otherwise) const {
  const std::map<std::string, ActivationFunction> known{
      {"gelu", gelu}, {"gelu_new", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu}, {"silu", silu},          {"swish", silu}};
  const std::string name = word(key, otherwise);
  require(known.contains(name), "has {} = {}, which is not supported", key, shown_json(name));
  return known.at(name);
}

void Config::allow_only(const char* key, const Json& supported) const {
  const Json& value = (*this)[key];
  require(value.is_null() || value == supported, "has {} = {}, but only {} is supported", key, shown_json(value),
          supported.dump());
}

void require_weights_for(const Pretrained& stored) {
  if (stored.weights.empty()) return;
  const Config config = Config::parse(stored.config);
  const auto size_under = [&](std::initializer_list<const char*> keys) {
    const auto* given = std::ranges::find_if(keys, [&](const char* key) { return !config[key].is_null(); });
    return given == keys.end() ? 0 : config.number(*given);
  };
  const double width = size_under({"hidden_size", "n_embd", "dim"});
  const double in_a_block = width * (width + size_under({"intermediate_size", "n_inner", "hidden_dim"}));
  const double least =
      width * size_under({"vocab_size"}) + in_a_block * size_under({"num_hidden_layers", "n_layer", "n_layers"});
  double given = 0;
  for (const auto& [name, tensor] : stored.weights) given += static_cast<double>(tensor.numel());
  require(least <= 4 * given, "describes a model of over {:.0f} parameters, but the weights have {:.0f}", least, given);
}

void load_published_weights(const PublishedModel& model, const Pretrained& stored) {
  reading_file(stored.source, [&] {
    NamedTensors tensors = stored.weights;
    model.fit_weights(tensors);
    model.load_state(tensors);
  });
}

}  // namespace paddle_dp
