// A GPT's weights and shape on disk. One with GPT-2's choices is stored as `transformers` stores it.
#include <paddle_dp/gpt.h>

#include "models/text/networks/config.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {
namespace {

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
  return own_name.starts_with("blocks.") && tensor.rank() == 2 && !nn::is_lora_name(own_name) ? tensor.transpose(0, 1)
                                                                                              : tensor;
}

bool have_same_values(const Tensor& first, const Tensor& second) {
  if (first.shape() != second.shape()) return false;
  const Tensor own = peek(first).to(float32).contiguous(), other = peek(second).to(float32).contiguous();
  return std::ranges::equal(own.values<float>(), other.values<float>());
}

}  // namespace

GptShape GptShape::from_config(const std::string& config) {
  const Config given = Config::parse(config);
  const std::string type = given.word("model_type", "");
  require(type == "gpt2" || type == own_model_type, "describes a model of the type '{:.80}', not 'gpt2'", type);
  const bool is_gpt2 = type == "gpt2";
  if (!is_gpt2 || given["activation_function"] != "gelu_pytorch_tanh")
    given.allow_only("activation_function", is_gpt2 ? "gelu_new" : "gelu");
  given.allow_only("tie_word_embeddings", is_gpt2);
  given.allow_only("scale_attn_weights", true);
  given.allow_only("scale_attn_by_inverse_layer_idx", false);
  given.allow_only("is_causal", true);
  given.allow_only("add_cross_attention", false);
  return {given.size("vocab_size"),
          given.size("n_positions"),
          given.size("n_layer"),
          given.size("n_embd"),
          given.size("n_head"),
          given.size("n_inner", 4 * given.size("n_embd")),
          given.number("layer_norm_epsilon", 1e-5),
          is_gpt2};
}

std::string GptShape::config() const {
  Json values{{"model_type", gpt2 ? "gpt2" : own_model_type},
              {"vocab_size", vocabulary},
              {"n_positions", positions},
              {"n_layer", depth},
              {"n_embd", width},
              {"n_head", heads},
              {"n_inner", hidden_width},
              {"layer_norm_epsilon", epsilon}};
  if (gpt2) values["architectures"] = {"GPT2LMHeadModel"};
  return values.dump(2);
}

void Gpt::adapt_weights(NamedTensors& tensors) const {
  if (!shape_.gpt2) return;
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
    require(is_new || have_same_values(place->second, value),
            "{} and {} differ, but this model has one tensor for both, and would have to ignore one", source,
            stored_name);
  }
  tensors = std::move(own);
}

std::string Gpt::published_name(const std::string& own_name) const {
  if (!shape_.gpt2) return own_name;
  std::string name = own_name;
  for (const auto& [ours, theirs] : gpt2_names) replace_part(name, ours, theirs);
  return std::string(gpt2_prefix) + name;
}

NamedTensors Gpt::published_weights() const {
  NamedTensors stored;
  for (const auto& [own_name, tensor] : nn::merged_state(*this))
    stored[published_name(own_name)] = shape_.gpt2 ? flipped_for_gpt2(own_name, tensor) : tensor;
  return stored;
}

}  // namespace paddle_dp
