#pragma once

#include <paddle_dp/programs/text/encoder_data.h>

namespace paddle_dp::models {

/// What both of train-bert's tasks start from.
struct EncoderSetting {
  Job& job;
  const EncoderFlags& flags;
  const Pretrained& stored;
  Tokenizer tokenizer;
  int64_t max_tokens;
  /// Whether the job has data, and steps to take on it.
  bool trains;
  /// For the weights' metadata.
  Pretrained::Metadata notes{};
};

/// Without a test file, at most this many samples are scored.
inline constexpr int64_t most_scored_samples = 2048;

EncoderData open_classification(EncoderSetting& setting);
EncoderData open_masked_text(const EncoderSetting& setting);

}  // namespace paddle_dp::models
