#include "models/networks/gpt_files.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

using Json = nlohmann::json;

constexpr std::string_view own_model_type = "paddle-dp-gpt";
constexpr std::string_view gpt2_prefix = "transformer.";

// Our parts of a name, and GPT-2's.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> gpt2_names{{{"tokens.", "wte."},
                                                                                    {"positions.", "wpe."},
                                                                                    {"blocks.", "h."},
                                                                                    {"norm.", "ln_f."},
                                                                                    {"norm1.", "ln_1."},
                                                                                    {"norm2.", "ln_2."},
                                                                                    {"attention.qkv.", "attn.c_attn."},
                                                                                    {"attention.out.", "attn.c_proj."},
                                                                                    {"up.", "mlp.c_fc."},
                                                                                    {"down.", "mlp.c_proj."}}};

void replace_part(std::string& name, std::string_view from, std::string_view to) {
  const size_t at = ('.' + name).find(fmt::format(".{}", from));
  if (at != std::string::npos) name.replace(at, from.size(), to);
}

// GPT-2 keeps its blocks' matrices as [in, out].
Tensor flipped_for_gpt2(const std::string& own_name, const Tensor& tensor) {
  return own_name.starts_with("blocks.") && tensor.rank() == 2 ? tensor.transpose(0, 1) : tensor;
}

std::string shown_json(const Json& value) { return value.is_primitive() ? value.dump() : value.type_name(); }

GptShape parse_config(const Json& config) {
  const std::string type = config.value("model_type", "");
  require(type == "gpt2" || type == own_model_type, "describes a model of the type '{}', not 'gpt2'", type);
  const auto number = [&](const char* key) {
    require(config.contains(key), "has no {}", key);
    require(config[key].is_number(), "has {} = {}, which is not a number", key, shown_json(config[key]));
    return config[key].get<double>();
  };
  const auto size = [&](const char* key) {
    constexpr int largest = 1 << 24;
    const double value = number(key);
    require(value >= 1 && value <= largest && value == std::floor(value),
            "has {} = {}, which is not a whole number from 1 to {}", key, value, largest);
    return static_cast<int64_t>(value);
  };
  const int64_t width = size("n_embd");
  const GptShape shape{size("vocab_size"),
                       size("n_positions"),
                       size("n_layer"),
                       width,
                       size("n_head"),
                       config.value("n_inner", Json()).is_null() ? 4 * width : size("n_inner"),
                       config.contains("layer_norm_epsilon") ? number("layer_norm_epsilon") : 1e-5,
                       type == "gpt2"};
  const Json choices{{"activation_function", shape.gpt2 ? "gelu_new" : "gelu"},
                     {"tie_word_embeddings", shape.gpt2},
                     {"scale_attn_weights", true},
                     {"scale_attn_by_inverse_layer_idx", false}};
  for (const auto& [key, supported] : choices.items()) {
    const Json given = config.value(key, supported);
    require(given == supported, "has {} = {}, but only {} is supported", key, shown_json(given), supported.dump());
  }
  return shape;
}

}  // namespace

std::optional<GptShape> stored_gpt_shape(const std::filesystem::path& path, const Safetensors& weights) {
  const auto inside = weights.metadata.find("config");
  const bool is_inside = inside != weights.metadata.end();
  const std::filesystem::path source =
      is_inside ? path : (is_directory(path) ? path : path.parent_path()) / "config.json";
  if (!exists(source)) return std::nullopt;
  constexpr int64_t longest_config = 1 << 20;
  const Tensor bytes = is_inside ? Tensor{} : InputFile(source).read_up_to(longest_config);
  try {
    return parse_config(Json::parse(is_inside ? inside->second : std::string(bytes.data<char>(), bytes.numel())));
  } catch (const std::exception& error) {
    fail<FileError>("{}: {}", source.string(), error.what());
  }
}

std::string gpt_config(const GptShape& shape) {
  Json config{{"model_type", shape.gpt2 ? "gpt2" : own_model_type},
              {"vocab_size", shape.vocabulary},
              {"n_positions", shape.positions},
              {"n_layer", shape.depth},
              {"n_embd", shape.width},
              {"n_head", shape.heads},
              {"n_inner", shape.hidden_width},
              {"layer_norm_epsilon", shape.epsilon}};
  if (shape.gpt2) config["architectures"] = {"GPT2LMHeadModel"};
  return config.dump(2);
}

void import_gpt_weights(const GptShape& shape, NamedTensors& tensors) {
  if (!shape.gpt2) return;
  NamedTensors own;
  for (const auto& [stored_name, tensor] : tensors) {
    std::string name = stored_name;
    // Older files also hold the causal mask, and the head that is the token table.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name == "lm_head.weight") continue;
    replace_part(name, gpt2_prefix, "");
    for (const auto& [ours, theirs] : gpt2_names) replace_part(name, theirs, ours);
    own[name] = flipped_for_gpt2(name, tensor);
  }
  tensors = std::move(own);
}

Safetensors export_gpt_weights(const GptShape& shape, const NamedTensors& state) {
  Safetensors stored{shape.gpt2 ? NamedTensors{} : state, {{"architecture", "gpt"}, {"config", gpt_config(shape)}}};
  if (!shape.gpt2) return stored;
  for (const auto& [own_name, tensor] : state) {
    std::string name = own_name;
    for (const auto& [ours, theirs] : gpt2_names) replace_part(name, ours, theirs);
    stored.tensors[std::string(gpt2_prefix) + name] = flipped_for_gpt2(own_name, tensor);
  }
  return stored;
}

}  // namespace paddle_dp::models
