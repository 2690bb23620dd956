#include <absl/strings/escaping.h>
#include <paddle_dp/pretrained.h>

#include "models/text/json.h"
#include "runtime/base/file.h"
#include "runtime/core/finite.h"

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

Json parsed_file(const Pretrained& model, const std::string& name) {
  const auto found = model.files.find(name);
  if (found == model.files.end() && name != "config.json") return Json::object();
  return reading_file(fmt::format("{}: {}", model.source, name),
                      [&] { return parse_json_object(name == "config.json" ? model.config : found->second); });
}

NamedTensors in_type(NamedTensors tensors, DType dtype, const fs::path& path) {
  require(is_floating(dtype), "weights cannot be saved as {}", to_string(dtype));
  for (auto& [name, tensor] : tensors) {
    if (!is_floating(tensor.dtype()) || tensor.dtype() == dtype) continue;
    tensor = tensor.to(dtype);
    require<FileError>(is_finite(tensor), "{}: was not saved, as {} does not fit {}", path.string(), name,
                       to_string(dtype));
  }
  return tensors;
}

}  // namespace

Pretrained Pretrained::load(const fs::path& path, const std::optional<EncryptionKey>& key) {
  const auto stored =
      with_weights(path, is_directory(path) ? load_safetensors_folder(path, key) : load_safetensors(path, key));
  require<FileError>(stored.has_value(), "{}: has no config.json to go with its weights", path.string());
  return *stored;
}

std::optional<Pretrained> Pretrained::with_weights(const fs::path& path, const Safetensors& weights) {
  Pretrained model{.source = path, .weights = weights.tensors, .notes = weights.metadata};
  const auto inside = model.notes.extract("config");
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
  for (const auto& [name, contents] : files) all[key_of_file(name)] = absl::Base64Escape(contents);
  return all;
}

void Pretrained::save(const fs::path& path, const SaveOptions& options) const {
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
  save_safetensors_folder(path, contents, options.shard_bytes, options.key);
  replace_file(path / "config.json", contents.metadata["config"] + '\n');
  for (const std::string name : companion_files) {
    if (files.contains(name)) replace_file(path / name, files.at(name));
  }
}

Tokenizer Pretrained::tokenizer() const {
  require<FileError>(has_tokenizer(), "{}: {}", source, lacks_tokenizer);
  Tokenizer result = Tokenizer::parse(files.at("tokenizer.json"), source + ": tokenizer.json");
  const int64_t rows = reading_file(source + ": config.json",
                                    [&] { return value_or(parse_json_object(config), "vocab_size", result.size()); });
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
      return ids.is_array() ? ids.get<std::vector<int64_t>>() : std::vector{ids.get<int64_t>()};
    });
  }
  return {};
}

std::string Pretrained::type() const {
  const Json name = member(parsed_file(*this, "config.json"), "model_type");
  return name.is_string() ? name.get<std::string>() : "";
}

}  // namespace paddle_dp
