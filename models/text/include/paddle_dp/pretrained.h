#pragma once

#include <array>

#include <paddle_dp/lora.h>
#include <paddle_dp/module.h>
#include <paddle_dp/safetensors.h>
#include <paddle_dp/tokenizer.h>

/// @file
/// Models as Hugging Face publishes them: a folder with config.json, safetensors and a tokenizer.

namespace paddle_dp {

struct ModelOptions {
  /// In place of the model's own rates. A `LanguageModel` has none by default.
  std::optional<double> dropout{};
  /// Keeps only each block's input for backward, and runs the block again there.
  bool recompute = false;
  /// Freezes the model but for a new head, and adds LoRA. The targets are published names, and by default all linear
  /// layers in the blocks. Frozen matrices that were published in 16 bits stay so. A stored adapter needs no option.
  std::optional<nn::LoraOptions> lora{};
};

struct Pretrained;

/// A module that `transformers` has too.
class PublishedModel : public nn::Module {
 public:
  PublishedModel(const PublishedModel&) = default;
  PublishedModel& operator=(const PublishedModel&) = default;
  virtual ~PublishedModel() = default;

  /// The text of its config.json.
  const std::string& config() const { return config_; }
  /// The text of PEFT's adapter_config.json, or empty without LoRA.
  const std::string& adapter_config() const { return adapter_config_; }
  /// Its tensors, with any adapter merged, under the names and in the shapes that `transformers` reads.
  virtual NamedTensors published_weights() const { return nn::merged_state(*this); }
  virtual std::string published_name(const std::string& own_name) const { return own_name; }
  /// Turns published tensors into those that `load_state` takes. A new adapter stays as it is.
  void fit_weights(NamedTensors& tensors) const;

 protected:
  explicit PublishedModel(std::string config) : config_(std::move(config)) {}

  /// As `fit_weights`, but for that adapter.
  virtual void adapt_weights(NamedTensors& tensors) const = 0;

  struct AdapterRoles {
    /// PEFT's `task_type`, if it has one for this model.
    std::string task;
    /// The published names of the modules that are trained whole.
    std::vector<std::string> heads{};
  };
  /// Adds the adapter that is stored, or that the options ask for, if any.
  void add_adapter(const Pretrained& stored, const ModelOptions& options, const AdapterRoles& roles, Generator rng);

 private:
  std::string config_, adapter_config_;
};

struct SaveOptions {
  /// Of the weights.
  DType dtype = float32;
  int64_t shard_bytes = 5'000'000'000;
  /// Encrypts the weights.
  std::optional<EncryptionKey> key{};
};

/// The contents of a model's folder. Failures are thrown as `FileError`.
struct Pretrained {
  using Metadata = decltype(Safetensors::metadata);

  /// `path` is a folder, or one file of weights whose `metadata` holds the rest. Its matrices, and those of a model
  /// that loads them, are read when they are first used, or when a `DataParallel` takes or shards them.
  static Pretrained load(const std::filesystem::path& path, const std::optional<EncryptionKey>& key = {});
  /// For weights that have been read from `path` already. Empty if no config goes with them.
  static std::optional<Pretrained> with_weights(const std::filesystem::path& path, const Safetensors& weights);

  /// A copy that also has the LoRA adapter which PEFT, or `save_adapter`, has saved in `folder`.
  Pretrained with_adapter(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key = {}) const;
  /// Writes the model's adapter, and any head that was trained with it, in PEFT's format.
  void save_adapter(const PublishedModel& model, const std::filesystem::path& folder,
                    const std::optional<EncryptionKey>& key = {}) const;
  static constexpr std::array adapter_files{"adapter_config.json", "adapter_model.safetensors"};

  /// A copy that has the model's config and its current weights, with any adapter merged.
  Pretrained updated(const PublishedModel& model) const;
  /// Writes a folder if `path` is one or ends in a slash, and otherwise one file.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const;
  /// The files that `save` writes or deletes in a folder, besides the weights. Those of an earlier model's tokenizer
  /// go.
  std::vector<std::string> replaced_files() const;
  /// The configs, the files and the notes, to go with the weights into one file or a checkpoint.
  Metadata metadata() const;

  bool has_tokenizer() const { return files.contains("tokenizer.json"); }
  /// Throws if there is none, or if it does not fit the model's vocabulary.
  Tokenizer tokenizer() const;
  /// Sets where Hugging Face's `transformers` and `tokenizers` cut a text.
  void set_max_tokens(int64_t count);
  /// The spelling of a token such as "mask_token" or "eos_token", if the tokenizer's settings name one.
  std::optional<std::string> special_token(const std::string& role) const;
  /// The tokens at which generation ends.
  std::vector<int64_t> end_tokens() const;
  /// That of generation_config.json, or 1. Throws if that file limits the tokens in a way that `generate` does not.
  double repetition_penalty() const;
  /// The config's `model_type`.
  std::string type() const;

  /// For messages.
  std::string source;
  std::string config;
  NamedTensors weights;
  /// The tokenizer's files and generation_config.json, by name.
  std::map<std::string, std::string> files;
  /// Anything else that is kept in the weights' metadata.
  Metadata notes;
  /// If an adapter is among the weights: its `PublishedModel::adapter_config`.
  std::string adapter_config{};
};

}  // namespace paddle_dp
