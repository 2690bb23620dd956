#pragma once

#include <paddle_dp/encoder.h>
#include <paddle_dp/programs/job.h>

namespace paddle_dp::models {

struct EncoderFlags {
  std::string task = "classify";
  std::string data, test, encoding;
  std::vector<std::string> text;
  std::string label;
  std::optional<int64_t> max_tokens;
  std::string masking = "word";
  double mask_rate = 0.15;
  std::string predict, output;
  bool logits = false;

  void add_to(CommandLine& command_line);
};

/// What train-bert's task reads. Batches are packed, with "tokens" and "offsets". Those for a classifier have "types"
/// and a label for each text. Those with masked tokens have a label for each token.
struct EncoderData {
  /// Collective. It leaves in the notes of `stored` what a later job needs in order to read texts alike.
  static EncoderData open(Job& job, const EncoderFlags& flags, Pretrained& stored);

  EncoderHead head;
  /// Null if nothing is to be trained on, or scored.
  std::shared_ptr<const Dataset> training{}, scored{};
  /// "test" or "training".
  std::string scored_on = "test";
  /// Collective, and empty without `--predict`.
  std::function<void(const Encoder&, const Task&)> write_predictions{};
};

}  // namespace paddle_dp::models
