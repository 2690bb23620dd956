// LoRA adapters of published models, and the folders in which PEFT keeps them. A model's adapter is described by the
// text of its adapter_config.json, with the full name of each module that is adapted, or trained whole.
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <paddle_dp/pretrained.h>

#include "models/text/networks/config.h"
#include "runtime/base/file.h"

namespace paddle_dp {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr std::string_view peft_prefix = "base_model.model.";

// Of the module that has the tensor.
std::string module_of(const std::string& tensor) {
  const size_t last_dot = tensor.rfind('.');
  return tensor.substr(0, nn::is_lora_name(tensor) ? tensor.rfind('.', last_dot - 1) : last_dot);
}

bool lies_in(const std::string& name, const Names& modules) {
  return std::ranges::any_of(modules, [&](const std::string& module) { return name.starts_with(module + '.'); });
}

bool is_in_a_block(const std::string& name) {
  return std::ranges::adjacent_find(name, [](char a, char b) { return a == '.' && b >= '0' && b <= '9'; }) !=
         name.end();
}

// The model's own names of those layers.
std::vector<std::string> targeted_layers(const PublishedModel& model, std::vector<std::string> targets) {
  if (std::ranges::count(targets, "all-linear") > 0) targets.clear();  // PEFT's word for the default.
  std::vector<std::string> layers = nn::linear_layers(model);
  std::erase_if(layers, [](const std::string& name) { return name == "lm_head" || name == "head"; });
  const auto matches = [&](const std::string& layer, const std::string& target) {
    return nn::is_target(module_of(model.published_name(layer + ".weight")), target);
  };
  for (const std::string& target : targets) {
    if (std::ranges::any_of(layers, [&](const std::string& layer) { return matches(layer, target); })) continue;
    Names ends;
    for (const std::string& layer : layers) {
      const std::string name = module_of(model.published_name(layer + ".weight"));
      if (is_in_a_block(name)) ends.insert(name.substr(name.rfind('.') + 1));
    }
    fail("LoRA's target '{:.80}' is none of the model's linear layers, whose names end in {}", target,
         fmt::join(ends, ", "));
  }
  std::erase_if(layers, [&](const std::string& layer) {
    return targets.empty() ? !is_in_a_block(layer) : std::ranges::none_of(targets, std::bind_front(matches, layer));
  });
  return layers;
}

// An adapter that is stored brings its own options, with which the given ones must agree.
nn::LoraOptions options_of(const Config& stored, const std::optional<nn::LoraOptions>& given,
                           const PublishedModel& model) {
  nn::LoraOptions options{stored.size("r"), stored.number("lora_alpha"),
                          stored["target_modules"].get<std::vector<std::string>>()};
  if (!given) return options;
  require(
      given->rank == options.rank && given->alpha.value_or(*options.alpha) == options.alpha &&
          (given->targets.empty() || targeted_layers(model, given->targets) == targeted_layers(model, options.targets)),
      "its adapter has the rank {}, alpha {} and {} layers, and other options are given; leave those out", options.rank,
      *options.alpha, options.targets.size());
  return options;
}

// The options of PEFT's that would change the result, and that are not followed here.
void require_plain_lora(const Config& config) {
  require(config["peft_type"] == "LORA", "has peft_type = {}, but only LORA is supported",
          shown_json(config["peft_type"]));
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) config.allow_only(key, false);
  for (const char* key : {"rank_pattern", "alpha_pattern"}) config.allow_only(key, Json::object());
  for (const char* key : {"layer_replication", "trainable_token_indices", "target_parameters",
                          "alora_invocation_tokens", "arrow_config", "use_bdlora"})
    config.allow_only(key, nullptr);
  config.allow_only("bias", "none");
  const Json& start = config["init_lora_weights"];
  require(!start.is_string() || start == "gaussian" || start == "eva" || start == "orthogonal",
          "has init_lora_weights = {}, which has changed the model's own weights; have PEFT convert it to plain LoRA",
          shown_json(start));
  const Json& task = config["task_type"];
  require(task.is_null() || task == "CAUSAL_LM" || task == "SEQ_CLS" || task == "FEATURE_EXTRACTION",
          "has task_type = {}, which is not supported", shown_json(task));
}

// A classifier's classes come with its adapter, if that was saved here. PEFT's own keep only their number.
std::string config_with_head_of(const std::string& base, const Config& adapter, const Pretrained::Metadata& notes) {
  if (adapter["task_type"] != "SEQ_CLS") return base;
  Json config = parse_json_object(base);
  const Json own = notes.contains("config") ? parse_json_object(notes.at("config")) : Json::object();
  for (const char* key : {"architectures", "id2label", "label2id"}) {
    config.erase(key);
    if (own.contains(key)) config[key] = own[key];
  }
  return config.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

void PublishedModel::add_adapter(const Pretrained& stored, const ModelOptions& options, const AdapterRoles& roles,
                                 Generator rng) {
  if (stored.adapter_config.empty() && !options.lora) return;
  const Config before(stored.adapter_config.empty() ? Json::object() : parse_json_object(stored.adapter_config));
  nn::LoraOptions lora = before.values().empty() ? *options.lora : options_of(before, options.lora, *this);
  lora.targets = targeted_layers(*this, lora.targets);
  nn::add_lora(*this, lora, rng);

  Names adapted, whole = value_or(before.values(), "modules_to_save", Names{});
  for (const std::string& layer : lora.targets) adapted.insert(module_of(published_name(layer + ".weight")));
  for (const std::string& head : roles.heads) {
    if (!adapted.contains(head) &&
        std::ranges::none_of(adapted, [&](const auto& name) { return lies_in(name, {head}); }))
      whole.insert(head);
  }
  std::erase_if(whole, [all = whole](const std::string& module) { return lies_in(module, all); });
  NamedTensors given = stored.weights;
  if (!given.empty()) adapt_weights(given);
  Names used;
  for (const auto& [name, parameter] : named_parameters()) {
    for (const std::string& module : whole) {
      if (lies_in(published_name(name), {module})) parameter.set_requires_grad(true), used.insert(module);
    }
    const DType published = given.contains(name) ? given.at(name).dtype() : float32;
    if (!parameter.requires_grad() && parameter.rank() == 2 && is_half(published))
      nn::store_in_16_bits(parameter, published);
  }
  adapter_config_ = Json{{"peft_type", "LORA"},
                         {"task_type", roles.task.empty() ? Json() : Json(roles.task)},
                         {"base_model_name_or_path", before.word("base_model_name_or_path", stored.source)},
                         {"r", lora.rank},
                         {"lora_alpha", lora.alpha.value_or(lora.rank)},
                         {"lora_dropout", 0},
                         {"bias", "none"},
                         {"fan_in_fan_out", stored.type() == "gpt2"},
                         {"target_modules", adapted},
                         {"modules_to_save", used.empty() ? Json() : Json(used)}}
                        .dump(2, ' ', false, Json::error_handler_t::replace);
}

void PublishedModel::fit_weights(NamedTensors& tensors) const {
  adapt_weights(tensors);
  const auto is_of_adapter = [](const auto& entry) { return nn::is_lora_name(entry.first); };
  if (std::ranges::any_of(tensors, is_of_adapter)) return;
  std::ranges::copy_if(state(), std::inserter(tensors, tensors.end()), is_of_adapter);
}

Pretrained Pretrained::with_adapter(const fs::path& folder, const std::optional<EncryptionKey>& key) const {
  require<FileError>(adapter_config.empty(), "{}: has an adapter already", source);
  const fs::path weights_path = folder / adapter_files[1];
  require<FileError>(exists(folder / adapter_files[0]), "{}: has no {}, so it is not an adapter's folder",
                     folder.string(), adapter_files[0]);
  require<FileError>(exists(weights_path) || !exists(folder / "adapter_model.bin"),
                     "{}: has its weights only as adapter_model.bin, and pickled files are not read. Load it with PEFT "
                     "and write it with save_pretrained, which gives safetensors",
                     folder.string());
  const Safetensors stored = load_safetensors(weights_path, key);
  return reading_file((folder / adapter_files[0]).string(), [&] {
    const Config config(parse_json_object(read_small_file(folder / adapter_files[0])));
    require_plain_lora(config);
    const int64_t rank = config.size("r");
    Pretrained adapted = *this;
    adapted.source = fmt::format("{} with {}", source, folder.string());
    adapted.config = config_with_head_of(this->config, config, stored.metadata);
    Names targets, whole;
    for (const auto& [full_name, tensor] : stored.tensors) {
      const std::string name = full_name.substr(full_name.starts_with(peft_prefix) ? peft_prefix.size() : 0);
      require<FileError>(name.find('.') != std::string::npos && name != "lora_A.weight" && name != "lora_B.weight" &&
                             (name.find(".lora_") == std::string::npos || nn::is_lora_name(name)),
                         "{}: has {:.200}, and only adapters of linear layers are supported", weights_path.string(),
                         name);
      (nn::is_lora_name(name) ? targets : whole).insert(module_of(name));
      adapted.weights[name] = tensor;
    }
    require<FileError>(!targets.empty(), "{}: has no tensors of LoRA", weights_path.string());
    for (const auto& [name, value] : stored.metadata) {
      if (name != "config" && name != "format") adapted.notes[name] = value;
    }
    const double rank_factor = config.flag("use_rslora", false) ? std::sqrt(static_cast<double>(rank)) : 1;
    adapted.adapter_config = Json{
        {"base_model_name_or_path", source},
        {"r", rank},
        {"lora_alpha", config.number("lora_alpha") * rank_factor},
        {"target_modules", targets},
        {"modules_to_save",
         whole}}.dump(-1, ' ', false, Json::error_handler_t::replace);
    return adapted;
  });
}

void Pretrained::save_adapter(const PublishedModel& model, const fs::path& folder,
                              const std::optional<EncryptionKey>& key) const {
  require(!model.adapter_config().empty(), "save_adapter: the model has no adapter; make it with ModelOptions::lora");
  const Names whole = value_or(parse_json_object(model.adapter_config()), "modules_to_save", Names{});
  Safetensors contents{.metadata = notes};
  contents.metadata["config"] = model.config();
  contents.metadata["format"] = "pt";
  for (const auto& [name, tensor] : model.state()) {
    if (nn::is_lora_name(name)) contents.tensors[std::string(peft_prefix) + model.published_name(name)] = tensor;
  }
  for (const auto& [name, tensor] : model.published_weights()) {
    if (lies_in(name, whole)) contents.tensors[std::string(peft_prefix) + name] = tensor;
  }
  create_directories(folder);
  save_safetensors(folder / adapter_files[1], contents, key);
  replace_file(folder / adapter_files[0], model.adapter_config() + '\n');
}

}  // namespace paddle_dp
