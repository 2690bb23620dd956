#pragma once

#include <gmock/gmock.h>
#include <paddle_dp/keyed_table.h>
#include <paddle_dp/model_file.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

/// Samples with a "user", three "words" of very unequal frequency, and "labels". Ids use all 64 bits.
inline TensorDataset keyed_data(int64_t samples, uint64_t seed = 1) {
  Generator rng{seed};
  const auto draw = [&](double limit) { return static_cast<uint64_t>(std::pow(limit, rng.uniform())); };
  std::vector<int64_t> users, words;
  std::vector<float> labels;
  for (int64_t i = 0; i < samples; ++i) {
    const uint64_t user = draw(30);
    users.push_back(static_cast<int64_t>(user << 59U));
    for (int word = 0; word < 3; ++word) words.push_back(-static_cast<int64_t>(draw(400)));
    labels.push_back(rng.uniform() < (user % 2 == 0 ? 0.8 : 0.2) ? 1 : 0);
  }
  return TensorDataset(
      {{"user", Tensor::from(users)}, {"words", Tensor::from(words, {samples, 3})}, {"labels", Tensor::from(labels)}});
}

/// Two tables of different widths, one of them read in bags.
struct KeyedNet : nn::Module {
  explicit KeyedNet(const Communicator& world, KeyedTableOptions of_words = {}, Generator rng = Generator{2})
      : users(add_module("users", nn::KeyedTable{world, 3, rng, {.fields = {{"user"}}, .initial_range = 0.5}})),
        words(add_module("words", nn::KeyedTable{world, 5, rng, for_words(std::move(of_words))})),
        head(add_module("head", nn::Linear{10, 1, rng})) {}

  static KeyedTableOptions for_words(KeyedTableOptions options) {
    options.fields = {{"words"}};
    options.labels = "labels";
    options.has_cvm = true;
    options.initial_range = 0.5;
    return options;
  }

  Variable operator()(const Batch& batch) const {
    const Tensor ids = batch["words"].reshape({3 * batch.size()}), offsets = arange(batch.size() + 1) * 3;
    const Variable inputs =
        concat({users(batch["user"]), words(ids, offsets, BagPooling::mean), words.cvm(ids, offsets)}, 1);
    return squeeze(head(tanh(inputs)), 1);
  }

  nn::KeyedTable users, words;
  nn::Linear head;
};

inline Loss keyed_loss(const Variable& logits, const Batch& batch) {
  return nn::binary_cross_entropy_with_logits(logits, batch["labels"]);
}

/// Collective: the bytes that `save_model` writes.
inline std::string saved_bytes(const Communicator& world, const nn::Module& model, const ScratchDir& folder) {
  barrier(world);
  save_model(world, model, folder / "saved");
  return read_file(folder / "saved");
}

inline NamedTensors saved_tensors(const Communicator& world, const nn::Module& model, const ScratchDir& folder) {
  saved_bytes(world, model, folder);
  return load_safetensors(folder / "saved").tensors;
}

/// A reproducible run in float16 that admits, shrinks, evicts, clips and overflows. An epoch has eight steps.
struct EvictingRun {
  EvictingRun(const Communicator& its_world, const CheckpointOptions& checkpoints)
      : world(its_world),
        net(world, {.min_count = 2, .max_bytes = 6000}),
        trainer(world, net, Adam(net.parameters(), {.learning_rate = 0.05, .clipping = {.global_norm = 0.1}}),
                {net, keyed_loss},
                {float16,
                 {.scaler = LossScaler({.initial_scale = 0x1p21, .growth_interval = 4}),
                  .checkpoints = checkpoints,
                  .shards = 4},
                 {{.after_step = [this](const Trainer& running, const StepResult&) {
                   if (running.parallel().steps_taken() % 5 == 0) net.words.shrink({0.9, 0.2, 2});
                 }}}}) {}

  void fit(int64_t steps) const {
    trainer.fit(DataLoader(world, keyed_data(150), {.global_batch = 19, .accumulate = 2}), {std::nullopt, steps});
  }

  Communicator world;
  KeyedNet net;
  Trainer trainer;
};

}  // namespace paddle_dp::test
