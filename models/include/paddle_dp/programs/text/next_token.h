#pragma once

#include <paddle_dp/generation.h>
#include <paddle_dp/programs/text/text_data.h>

// What the programs that predict the next token share.
namespace paddle_dp::models {

struct NextTokenModel {
  nn::Module network;
  /// For the batches of a `TextData`.
  Task task;
  NextLogits next_logits;
  int64_t vocabulary;
  /// The most tokens that it sees at once in training, and in generation.
  int64_t context, generation_context;
  /// As for `Job::export_model`.
  std::function<void(const std::filesystem::path&)> export_to;
  /// As for `Job::save`.
  std::function<void()> write{};
  /// As `LanguageModel::activations_of_token`, or 0.
  int64_t activations_of_token = 0;
};

/// Collective: trains and evaluates a model that `Job::prepare` has seen, and prints a sample if asked to.
void train_on_text(Job& job, const TextData& data, const SampleFlags& flags, const NextTokenModel& model);

}  // namespace paddle_dp::models
