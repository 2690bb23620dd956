#include <iostream>

#include <fmt/format.h>
#include <paddle_dp/programs/text/next_token.h>
#include <paddle_dp/sharding.h>

#include "models/text/json.h"
#include "runtime/base/utf8.h"

namespace paddle_dp::models {
namespace {

GenerationOptions generation_options(const Job& job, const TextData& data, const SampleFlags& flags, int64_t context) {
  require(flags.length > 0 || (flags.beams == 1 && flags.top_k == 0 && flags.top_p == 1),
          "--beams, --top-k and --top-p need --sample");
  require(data.repetition_penalty() > 0, "--repetition-penalty must be above 0");
  require(flags.top_p > 0 && flags.top_p <= 1, "--top-p must be above 0 and at most 1, not {}", flags.top_p);
  require(flags.beams <= GenerationOptions::most_beams, "--beams is {}, and the limit is {}", flags.beams,
          GenerationOptions::most_beams);
  require(flags.beams == 1 || (flags.temperature.value_or(0) == 0 && flags.top_k == 0 && flags.top_p == 1),
          "--beams searches for the likeliest text, so it takes no --temperature above 0, --top-k or --top-p");
  return {.max_tokens = flags.length,
          .end_tokens = data.end_tokens(),
          .repetition_penalty = data.repetition_penalty(),
          .temperature = flags.temperature.value_or(flags.beams == 1 ? 1 : 0),
          .top_k = flags.top_k,
          .top_p = flags.top_p,
          .rng = job.rng().fork(0),
          .beams = flags.beams,
          .length_penalty = flags.length_penalty,
          .context = context};
}

std::string text_of(const TextData& data, std::span<const int64_t> tokens) {
  if (data.tokenizer()) return data.tokenizer()->decode(tokens);
  if (!data.is_bytes()) return fmt::to_string(fmt::join(tokens, " "));
  std::string bytes;
  for (const int64_t byte : tokens) bytes += byte > 0xff ? '?' : static_cast<char>(byte);
  return valid_utf8(bytes);
}

// Prints a prompt, and then the tokens that follow it as they come.
class SamplePrinter {
 public:
  SamplePrinter(const TextData& data, std::span<const int64_t> prompt) : data_(data) {
    if (data.tokenizer()) stream_.emplace(*data.tokenizer(), prompt);
    print(text_of(data, prompt));
  }

  void add(int64_t token) {
    if (stream_) return print(stream_->add(token));
    if (!data_.is_bytes()) return print(fmt::format(" {}", token));
    unprinted_.push_back(token);
    if (token < 0x80) print(text_of(data_, std::exchange(unprinted_, {})));  // No character is incomplete now.
  }

  void finish() { print((stream_ ? stream_->finish() : text_of(data_, unprinted_)) + '\n'); }

 private:
  // C0 and C1 controls could steer the terminal.
  static void print(std::string text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const auto byte = static_cast<unsigned char>(text[i]);
      if (byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0) text.replace(i, 2, "?");
      if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f) text[i] = '?';
    }
    std::cout << text << std::flush;
  }

  const TextData& data_;
  std::optional<TextStream> stream_;
  std::vector<int64_t> unprinted_;
};

// Every rank generates, so that none has to wait longer than a collective may take.
void show_sample(Job& job, const TextData& data, const NextTokenModel& model, std::span<const int64_t> prompt,
                 GenerationOptions options) {
  const nn::EvaluationMode mode(model.network);
  if (std::ssize(prompt) > model.generation_context)
    job.say(fmt::format("the prompt has {} tokens, and the model sees only its last {}", prompt.size(),
                        model.generation_context));
  std::optional<SamplePrinter> printer;
  if (job.world().rank() == 0) options.on_token = std::bind_front(&SamplePrinter::add, &printer.emplace(data, prompt));
  const auto start = History::Clock::now();
  std::vector<int64_t> tokens;
  with_weights(model.network, [&] { tokens = generate(model.next_logits, prompt, options); });
  const std::chrono::duration<double, std::milli> time = History::Clock::now() - start;
  if (printer) printer->finish();
  job.add_to_report("sample", Json(text_of(data, tokens)).dump());
  job.add_to_report("sample_ids", Json(tokens).dump());
  job.add_to_report("sample_ms", Json(time.count()).dump());
}

}  // namespace

void SampleFlags::add_to(CommandLine& command_line) {
  command_line.add("--sample", length, "At the end, generate up to this many tokens", 0);
  command_line.add("--prompt", prompt, "What the sample starts with: text, or ids with bare --tokens")
      .by_default("the first token of the data");
  command_line.add("--temperature", temperature, "Of the sample; 0 always takes the likeliest token")
      .by_default("1, or 0 with --beams");
  command_line.add("--top-k", top_k, "Draw only among this many of the likeliest tokens; 0 is all", 0);
  command_line.add("--top-p", top_p, "Draw only among the likeliest tokens that have this probability together");
  command_line
      .add("--repetition-penalty", repetition_penalty, "Above 1, it makes tokens that have occurred less likely")
      .by_default("the model's, or 1");
  command_line.add("--beams", beams, "Search with this many beams, in place of drawing");
  command_line.add("--length-penalty", length_penalty,
                   "Beams are compared by their log-probability over their length to this power");
}

void train_on_text(Job& job, const TextData& data, const SampleFlags& flags, const NextTokenModel& model) {
  const GenerationOptions options = generation_options(job, data, flags, model.generation_context);
  const std::vector<int64_t> prompt = flags.length > 0 ? data.prompt(model.vocabulary) : std::vector<int64_t>{};
  std::optional<DataLoader> training, held_out;
  if (!data.is_empty()) {
    const TextData::Split split = data.split(job, model.vocabulary, model.context);
    training.emplace(job.world(), split.training, job.training_batches());
    if (!data.has_completions()) job.expect_activations(model.context * model.activations_of_token, *split.training);
    held_out.emplace(job.world(), split.held_out, job.evaluation_batches());
  }
  if (!training || job.only_runs_model()) model.network.freeze();
  const Trainer trainer =
      job.trainer(model.network, job.optimizer(model.network, training ? training->steps_per_epoch() : 1), model.task);
  if (training) trainer.fit(*training, job.length());
  job.save(model.network, trainer.parallel(), model.task, training ? training->epoch(0) : BatchSource{}, model.write);
  job.finish(model.network, trainer.parallel(), held_out ? trainer.evaluate(held_out->epoch(0)) : Scores{}, "test",
             [&] {
               if (flags.length > 0) show_sample(job, data, model, prompt, options);
             });
  job.export_model(model.network, model.export_to);
}

}  // namespace paddle_dp::models
