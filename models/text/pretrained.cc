#include <absl/strings/escaping.h>
#include <paddle_dp/pretrained.h>

#include "models/text/networks/config.h"
#include "runtime/base/file.h"
#include "runtime/core/deferred_file.h"
#include "runtime/core/finite.h"
#include "runtime/core/lazy_tensor.h"
#include "runtime/core/safetensors_folder.h"

namespace paddle_dp {
namespace {

namespace fs = std::filesystem;

// Only these are ever read or written, whatever names a file's metadata may hold.
constexpr std::array companion_files{"tokenizer.json",
                                     "tokenizer_config.json",
                                     "special_tokens_map.json",
                                     "added_tokens.json",
                                     "vocab.json",
                                     "merges.txt",
                                     "vocab.txt",
                                     "tokenizer.model",
                                     "sentencepiece.bpe.model",
                                     "chat_template.jinja",
                                     "generation_config.json"};

// Metadata must be text, and a SentencePiece model is not.
std::string key_of_file(const std::string& name) { return "base64:" + name; }
// Marks weights that were saved with a config.json, which users may have edited since.
constexpr const char* saved_as_folder = "saved_as_folder";
constexpr const char* adapter_key = "adapter_config";

Json parsed_file(const Pretrained& model, const std::string& name) {
  const auto found = model.files.find(name);
  if (found == model.files.end() && name != "config.json") return Json::object();
  return reading_file(fmt::format("{}: {}", model.source, name),
                      [&] { return parse_json_object(name == "config.json" ? model.config : found->second); });
}

constexpr const char* settings_file = "tokenizer_config.json";

// What tokenizer.json says of the settings that transformers takes from tokenizer_config.json instead.
Json settings_of_tokenizer(const Pretrained& model) {
  const Json file = parsed_file(model, "tokenizer.json");
  const Json &normalizer = member(file, "normalizer"), &splitter = member(file, "pre_tokenizer");
  Json settings = Json::object();
  if (member(normalizer, "type") == "BertNormalizer") {
    settings["do_lower_case"] = value_or(normalizer, "lowercase", true);
    settings["strip_accents"] = value_or(normalizer, "strip_accents", settings["do_lower_case"].get<bool>());
    settings["tokenize_chinese_chars"] = value_or(normalizer, "handle_chinese_chars", true);
  }
  if (member(splitter, "type") == "ByteLevel")
    settings["add_prefix_space"] = value_or(splitter, "add_prefix_space", true);
  return settings;
}

void require_settings_agree(const Pretrained& model) {
  const Json given = parsed_file(model, settings_file), implied = given.empty() ? given : settings_of_tokenizer(model);
  for (const auto& [key, value] : implied.items()) {
    const Json& other = member(given, key.c_str());
    require<FileError>(other.is_null() || other == value,
                       "{}: {} has {} = {}, but tokenizer.json does the opposite; change the one that is wrong",
                       model.source, settings_file, key, shown_json(other));
  }
}

NamedTensors in_type(NamedTensors tensors, DType dtype, const fs::path& path) {
  require(is_floating(dtype), "weights cannot be saved as {}", to_string(dtype));
  for (auto& [name, tensor] : tensors) {
    if (!is_floating(tensor.dtype()) || tensor.dtype() == dtype) continue;
    const bool widens = size_of(dtype) > size_of(tensor.dtype());
    tensor = converted_on_use(tensor, dtype);
    require<FileError>(widens || is_finite(tensor), "{}: was not saved, as {} does not fit {}", path.string(), name,
                       to_string(dtype));
  }
  return tensors;
}

}  // namespace

Pretrained Pretrained::load(const fs::path& path, const std::optional<EncryptionKey>& key) {
  const auto stored =
      with_weights(path, is_directory(path) ? defer_safetensors_folder(path, key) : defer_safetensors(path, key));
  require<FileError>(stored.has_value(), "{}: has no config.json to go with its weights", path.string());
  return *stored;
}

std::optional<Pretrained> Pretrained::with_weights(const fs::path& path, const Safetensors& weights) {
  Pretrained model{.source = path, .weights = weights.tensors, .notes = weights.metadata};
  const auto inside = model.notes.extract("config");
  if (const auto adapter = model.notes.extract(adapter_key)) model.adapter_config = adapter.mapped();
  const bool is_from_folder = model.notes.erase(saved_as_folder) > 0 || inside.empty();
  const fs::path folder = is_directory(path) ? path : path.parent_path();
  const bool owns_folder = inside.empty() || is_directory(path) || path.filename() == "model.safetensors";
  if (is_from_folder && owns_folder && exists(folder / "config.json")) {
    model.config = read_small_file(folder / "config.json");
  } else if (inside) {
    model.config = inside.mapped();
  } else {
    return std::nullopt;
  }
  parsed_file(model, "config.json");
  for (const std::string name : companion_files) {
    if (const auto encoded = model.notes.extract(key_of_file(name))) {
      require<FileError>(absl::Base64Unescape(encoded.mapped(), &model.files[name]), "{}: has a damaged {}",
                         path.string(), name);
    }
  }
  if (!owns_folder || !model.files.empty()) return model;
  for (const std::string name : companion_files) {
    if (exists(folder / name)) model.files[name] = read_small_file(folder / name);
  }
  return model;
}

Pretrained Pretrained::updated(const PublishedModel& model) const {
  return {source, model.config(), model.published_weights(), files, notes};
}

Pretrained::Metadata Pretrained::metadata() const {
  Metadata all = notes;
  all["config"] = config;
  if (!adapter_config.empty()) all[adapter_key] = adapter_config;
  for (const auto& [name, contents] : files) all[key_of_file(name)] = absl::Base64Escape(contents);
  return all;
}

void Pretrained::save(const fs::path& path, const SaveOptions& options) const {
  require(adapter_config.empty(),
          "save: these weights have an adapter; load them into a model, and save updated(model)");
  Json settings = parsed_file(*this, "config.json");
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (settings.contains(key) || options.dtype != float32) settings[key] = to_string(options.dtype);
  }
  if (!path.has_filename()) create_directories(path);
  const bool is_folder = is_directory(path);
  Safetensors contents{in_type(weights, options.dtype, path), is_folder ? notes : metadata()};
  contents.metadata["config"] = settings.dump(2);
  contents.metadata["format"] = "pt";  // Tells other readers that the shapes are PyTorch's.
  if (!is_folder) return save_safetensors(path, contents, options.key);

  contents.metadata[saved_as_folder] = "yes";
  const bool replaces_model = !files_of_weights(path).empty();
  save_safetensors_folder(path, contents, options.shard_bytes, options.key);
  replace_file(path / "config.json", contents.metadata["config"] + '\n');
  for (const std::string name : companion_files) {
    if (files.contains(name)) replace_file(path / name, files.at(name));
    if (!files.contains(name) && has_tokenizer() && replaces_model) fs::remove(path / name);
  }
  // Without this file, transformers would lower the case of a cased BERT's texts.
  const Json implied = files.contains(settings_file) ? Json() : settings_of_tokenizer(*this);
  if (implied.contains("do_lower_case")) replace_file(path / settings_file, implied.dump(2) + '\n');
}

void Pretrained::set_max_tokens(int64_t count) {
  Json settings = files.contains(settings_file) ? parsed_file(*this, settings_file) : settings_of_tokenizer(*this);
  if (std::exchange(settings["model_max_length"], count) != count) files[settings_file] = settings.dump(2) + '\n';
  if (!has_tokenizer()) return;
  // The `tokenizers` library, which servers use, reads only this file. Published ones often cut and pad at 128.
  Json tokenizer = parsed_file(*this, "tokenizer.json");
  tokenizer["truncation"] = {
      {"direction", "Right"}, {"max_length", count}, {"strategy", "LongestFirst"}, {"stride", 0}};
  if (tokenizer["padding"].is_object()) tokenizer["padding"]["strategy"] = "BatchLongest";
  files["tokenizer.json"] = tokenizer.dump();
}

std::vector<std::string> Pretrained::replaced_files() const {
  std::vector<std::string> names{"config.json"};
  std::ranges::copy_if(companion_files, std::back_inserter(names),
                       [&](const char* name) { return has_tokenizer() || files.contains(name); });
  return names;
}

Tokenizer Pretrained::tokenizer() const {
  require<FileError>(has_tokenizer(), "{}: {}", source, lacks_tokenizer);
  Tokenizer result = Tokenizer::parse(files.at("tokenizer.json"), source + ": tokenizer.json");
  require_settings_agree(*this);
  const int64_t rows =
      reading_file(source + ": config.json", [&] { return Config::parse(config).size("vocab_size", result.size()); });
  // Tables are often padded to a round number of rows, or have some to spare.
  const int64_t most_spare_rows = std::max<int64_t>(1024, rows / 50);
  require<FileError>(result.size() <= rows && rows - result.size() <= most_spare_rows,
                     "{}: its tokenizer has {} tokens, but the model's vocabulary has {}. Use the tokenizer.json that "
                     "was published with this model; after adding tokens, call resize_token_embeddings in Python",
                     source, result.size(), rows);
  return result;
}

std::optional<std::string> Pretrained::special_token(const std::string& role) const {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const Json settings = parsed_file(*this, name);
    const Json& token = member(settings, role.c_str());
    const Json& spelling = token.is_object() ? member(token, "content") : token;
    if (spelling.is_string()) return spelling.get<std::string>();
  }
  return std::nullopt;
}

std::vector<int64_t> Pretrained::end_tokens() const {
  for (const std::string name : {"generation_config.json", "config.json"}) {
    const Json ids = member(parsed_file(*this, name), "eos_token_id");
    if (ids.is_null()) continue;
    return reading_file(fmt::format("{}: {}", source, name), [&] {
      std::vector<int64_t> all;
      for (const Json& id : ids) all.push_back(whole_number(id));  // One number is a range too.
      return all;
    });
  }
  return {};
}

double Pretrained::repetition_penalty() const {
  const Config settings(parsed_file(*this, "generation_config.json"));
  return reading_file(source + ": generation_config.json", [&] {
    for (const char* key : {"no_repeat_ngram_size", "min_length", "min_new_tokens", "min_p"})
      settings.allow_only(key, 0);
    for (const char* key :
         {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "forced_eos_token_id"})
      settings.allow_only(key, nullptr);
    return settings.number("repetition_penalty", 1);
  });
}

std::string Pretrained::type() const {
  const Json name = member(parsed_file(*this, "config.json"), "model_type");
  return name.is_string() ? name.get<std::string>() : "";
}

}  // namespace paddle_dp
