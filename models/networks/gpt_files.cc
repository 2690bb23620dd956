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

bool have_same_values(const Tensor& first, const Tensor& second) {
  if (first.shape() != second.shape()) return false;
  const Tensor own = first.to(float32), other = second.to(float32);
  return std::ranges::equal(own.values<float>(), other.values<float>());
}

}  // namespace

std::optional<GptConfig> stored_gpt_config(const std::filesystem::path& path, const Safetensors& weights) {
  const auto inside = weights.metadata.find("config");
  const bool is_inside = inside != weights.metadata.end();
  const std::filesystem::path source =
      is_inside ? path : (is_directory(path) ? path : path.parent_path()) / "config.json";
  if (!exists(source)) return std::nullopt;
  constexpr int64_t longest_config = 1 << 20;
  const Tensor bytes = is_inside ? Tensor{} : InputFile(source).read_up_to(longest_config);
  try {
    Json config = Json::parse(is_inside ? inside->second : std::string(bytes.data<char>(), bytes.numel()));
    const GptShape shape = parse_config(config);
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (config.contains(key)) config[key] = "float32";
    }
    return GptConfig{shape, config.dump(2)};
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
  std::map<std::string, std::string> sources;
  for (const auto& [stored_name, tensor] : tensors) {
    // Older files hold the causal mask, which transformers ignores too, and the token table once more as the head.
    if (stored_name.ends_with(".attn.bias") || stored_name.ends_with(".attn.masked_bias")) continue;
    std::string name = stored_name == "lm_head.weight" ? "wte.weight" : stored_name;
    replace_part(name, gpt2_prefix, "");
    for (const auto& [ours, theirs] : gpt2_names) replace_part(name, theirs, ours);
    const Tensor value = name == stored_name ? tensor : flipped_for_gpt2(name, tensor);  // A checkpoint has our names.
    const std::string& source = sources.try_emplace(name, stored_name).first->second;
    const auto [place, is_new] = own.try_emplace(name, value);
    require(is_new || have_same_values(place->second.contiguous(), value.contiguous()),
            "{} and {} differ, but this model has one tensor for both, and would have to ignore one", source,
            stored_name);
  }
  tensors = std::move(own);
}

NamedTensors export_gpt_weights(const GptShape& shape, const NamedTensors& state) {
  if (!shape.gpt2) return state;
  NamedTensors stored;
  for (const auto& [own_name, tensor] : state) {
    std::string name = own_name;
    for (const auto& [ours, theirs] : gpt2_names) replace_part(name, ours, theirs);
    stored[std::string(gpt2_prefix) + name] = flipped_for_gpt2(own_name, tensor);
  }
  return stored;
}

}  // namespace paddle_dp::models
