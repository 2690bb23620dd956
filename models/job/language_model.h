#pragma once

#include <paddle_dp/nn.h>

#include "models/datasets/corpus.h"
#include "models/datasets/token_windows.h"
#include "models/job/job.h"

// What the programs that predict the next token share.
namespace paddle_dp::models {

struct TextFlags {
  std::string data = gcide_path;
  std::string encoding, tokens;
  std::optional<int64_t> vocabulary;
  int64_t held_out_windows = 2048;
  int64_t sample = 0;
  std::string prompt;
  double temperature = 1;

  void add_to(CommandLine& command_line);
  /// Collective.
  TokenFile open(Job& job) const;
  /// That of the flag, or else the smallest vocabulary that suits `file`.
  int64_t vocabulary_for(const TokenFile& file) const;
};

/// From int64[batch, length] to the logits of each next token, [batch, length, vocabulary].
struct LanguageModel {
  nn::Layer network;
  int64_t vocabulary, context;
};

/// Trains and evaluates a model that `Job::prepare` has seen, and prints a sample if asked to. `exported`, if given,
/// makes the tensors to store once training has ended.
void train_language_model(Job& job, const TextFlags& flags, const TokenFile& file, const LanguageModel& model,
                          const std::function<NamedTensors()>& exported = {});

}  // namespace paddle_dp::models
