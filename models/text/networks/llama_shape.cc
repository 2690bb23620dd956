#include "models/text/networks/llama_shape.h"

#include <cmath>
#include <numbers>

namespace paddle_dp {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// transformers 5 keeps all of these in "rope_parameters". Before, the base stood apart from "rope_scaling".
Config rotary_settings(const Config& config) {
  Json settings = config[config["rope_scaling"].is_null() ? "rope_parameters" : "rope_scaling"];
  require(settings.is_null() || settings.is_object(), "has rotary scaling that is not an object");
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (member(settings, key).is_null()) settings[key] = config[key];
  }
  return Config(settings);
}

// Llama 3 and YaRN (Peng and others, 2023) keep the fast frequencies, divide the slow ones by the factor, and blend
// those between. These give the share of frequency `i` that is kept.
double kept_by_llama3(const Config& rope, double frequency, double trained_length) {
  const double low = rope.number("low_freq_factor"), high = rope.number("high_freq_factor");
  return std::clamp((trained_length * frequency / full_turn - low) / (high - low), 0.0, 1.0);
}

double kept_by_yarn(const Config& rope, int64_t i, int64_t width, double base, double trained_length) {
  const auto pair_with_turns = [&](double turns) {
    return static_cast<double>(width) * std::log(trained_length / (turns * full_turn)) / (2 * std::log(base));
  };
  double low = pair_with_turns(rope.number("beta_fast", 32)), high = pair_with_turns(rope.number("beta_slow", 1));
  if (rope.flag("truncate", true)) low = std::floor(low), high = std::ceil(high);
  low = std::max(low, 0.0), high = std::min(high, static_cast<double>(width - 1));
  return 1 - std::clamp((static_cast<double>(i) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

// YaRN multiplies the queries and the keys by it.
double yarn_gain(const Config& rope) {
  const auto gain = [&](double weight) { return 0.1 * weight * std::log(std::max(rope.number("factor"), 1.0)) + 1; };
  const double own = rope.number("mscale", 0), of_all = rope.number("mscale_all_dim", 0);
  return rope.number("attention_factor", own > 0 && of_all > 0 ? gain(own) / gain(of_all) : gain(1));
}

void read_rotary(const Config& config, LlamaShape& shape) {
  const Config rope = rotary_settings(config);
  rope.allow_only("partial_rotary_factor", 1);
  config.allow_only("rope_interleaved", false);
  const std::string type = rope.word("rope_type", rope.word("type", "default"));
  // Dynamic scaling begins only past the model's positions, and no sequence gets there.
  const bool is_scaled = type != "default" && type != "dynamic";
  require(!is_scaled || type == "linear" || type == "llama3" || type == "yarn",
          "has the rotary scaling '{:.80}', which is not supported", type);
  const double base = rope.number("rope_theta", 10000), factor = is_scaled ? rope.number("factor") : 1;
  const double trained_length = rope.number("original_max_position_embeddings", shape.positions);
  std::vector<double> frequencies;
  for (int64_t i = 0; i < shape.head_width / 2; ++i) {
    const double plain = std::pow(base, -2.0 * static_cast<double>(i) / static_cast<double>(shape.head_width));
    double kept = 0;
    if (type == "llama3") kept = kept_by_llama3(rope, plain, trained_length);
    if (type == "yarn") kept = kept_by_yarn(rope, i, shape.head_width, base, trained_length);
    frequencies.push_back(plain * (kept + (1 - kept) / factor));
    require(std::isfinite(frequencies.back()), "has rotary settings that give no finite frequencies");
  }
  shape.frequencies = Tensor::from(frequencies);
  shape.scale = std::pow(type == "yarn" ? yarn_gain(rope) : 1, 2) / std::sqrt(shape.head_width);
}

void read_windows(const Config& config, const std::string& type, LlamaShape& shape) {
  const bool is_turned_off = config.values().contains("sliding_window") && config["sliding_window"].is_null();
  const bool has_any =
      !is_turned_off && (type == "mistral" || (type == "qwen2" && config.flag("use_sliding_window", false)));
  const Json& kinds = config["layer_types"];
  require(kinds.is_null() || std::ssize(kinds) == shape.depth, "has layer_types for another number of layers");
  for (int64_t i = 0; i < shape.depth; ++i) {
    const bool by_default =
        has_any && (type == "mistral" || static_cast<double>(i) >= config.number("max_window_layers", 28));
    const bool slides = kinds.is_null() ? by_default : kinds.at(i) != "full_attention";
    require(kinds.is_null() || ((!slides || (has_any && kinds.at(i) == "sliding_attention")) &&
                                (type == "qwen2" || slides == by_default)),
            "has layer_types that a {} with these settings does not support", type);
    shape.windows.push_back(slides ? std::optional(config.size("sliding_window", 4096)) : std::nullopt);
  }
}

}  // namespace

LlamaShape::LlamaShape(const Config& config)
    : vocabulary(config.size("vocab_size")),
      positions(config.size("max_position_embeddings", 2048)),
      depth(config.size("num_hidden_layers")),
      width(config.size("hidden_size")),
      hidden_width(config.size("intermediate_size")),
      heads(config.size("num_attention_heads")),
      key_heads(config.size("num_key_value_heads", heads)),
      head_width(config.size("head_dim", width / heads)),
      epsilon(config.number("rms_norm_eps", 1e-6)),
      activation(config.activation("hidden_act", "silu")),
      ties_head(config.flag("tie_word_embeddings", false)) {
  const std::string type = config.word("model_type", "");
  require(type == "llama" || type == "mistral" || type == "qwen2",
          "describes a model of the type '{:.80}', not llama, mistral or qwen2", type);
  require(heads % key_heads == 0 && head_width % 2 == 0,
          "has {} heads of width {}, and {} of keys; the heads must form equal groups, and their width must be even",
          heads, head_width, key_heads);
  config.allow_only("is_causal", true);
  has_output_bias = type == "llama" && config.flag("attention_bias", false);
  has_input_bias = type == "qwen2" || has_output_bias;
  has_feed_forward_bias = type == "llama" && config.flag("mlp_bias", false);
  read_rotary(config, *this);
  read_windows(config, type, *this);
}

}  // namespace paddle_dp
