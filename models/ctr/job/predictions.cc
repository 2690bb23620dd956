#include <unistd.h>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <paddle_dp/programs/ctr/predictions.h>
#include <paddle_dp/programs/ctr/sample_reader.h>
#include <paddle_dp/programs/starting_point.h>

#include "executor/state/agreement.h"
#include "models/ctr/job/card_choice.h"
#include "models/ctr/job/pipes.h"
#include "models/ctr/scorer.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

std::string answer_line(const ClickFlags& flags, std::string_view kept, double probability) {
  if (flags.columns.kept.empty()) return fmt::format("{:.8g}\n", probability);
  if (kept.find_first_of(",\"\r\n") == std::string::npos) return fmt::format("{},{:.8g}\n", kept, probability);
  return fmt::format("\"{}\",{:.8g}\n", absl::StrReplaceAll(std::string(kept), {{"\"", "\"\""}}), probability);
}

// Collective: the texts of all ranks' samples, by the samples' ids.
std::map<int64_t, std::string> kept_texts(const Communicator& world, const std::vector<Batch>& parts) {
  std::vector<int64_t> own_ids;
  std::string own_texts;
  for (const Batch& part : parts) {
    std::ranges::copy(part.ids.values<int64_t>(), back_inserter(own_ids));
    std::ranges::copy(part["kept"].to_vector<uint8_t>(), back_inserter(own_texts));
  }
  const std::string texts = joined_texts(world, own_texts);
  std::map<int64_t, std::string> by_id;
  const char* next = texts.c_str();
  for (const int64_t id : all_gather(world, Tensor::from(own_ids)).to_vector<int64_t>())
    next += (by_id[id] = next).size() + 1;
  return by_id;
}

}  // namespace

void write_click_probabilities(const Communicator& world, const nn::Module& model, const Task& task,
                               const BatchSource& samples, const ClickFlags& flags) {
  std::optional<ReplacingFile> file;
  if (world.rank() == 0) file.emplace(flags.output);
  std::vector<Batch> parts;
  predict(
      world, model, task, [&] { return parts = samples(); },
      [&](const Tensor& ids, const Tensor& logits) {
        std::map<int64_t, std::string> kept;
        if (!flags.columns.kept.empty()) kept = kept_texts(world, parts);
        if (!file) return;
        std::string lines;
        for (const int64_t* id = ids.data<int64_t>(); const double logit : logits.to_vector<double>())
          lines += answer_line(flags, kept[*id++], probability_of(logit));
        file->write(lines);
      });
  if (file) file->commit();
}

bool answer_standard_input(const Flags& common, const ClickFlags& flags) {
  if (flags.predict != std::vector{std::string(standard_input)} || (!flags.output.empty() && flags.output != "-"))
    return false;
  require(
      !common.init.empty() && flags.data.empty() && flags.test.empty() && common.save.empty() &&
          flags.save_delta.empty() && common.checkpoint_dir.empty() && common.continue_from.empty() &&
          common.report.empty() && common.export_to.empty() && flags.pipe_command.empty() && flags.encoding.empty(),
      "--predict - only answers, in one process, for the model of --init and --delta; its input is plain UTF-8. For "
      "anything more, give --output too");
  const std::filesystem::path base = weights_file(common.init);
  require<FileError>(exists(base) || base == common.init,
                     "{}: is not a saved model; make one from a checkpoint with --init FOLDER --steps 0 --save FILE",
                     common.init);
  Scorer scorer(base, common.key_file.empty() ? std::nullopt : std::optional(EncryptionKey::load(common.key_file)));
  for (const std::string& delta : flags.deltas) scorer.apply_delta(delta);
  ModelCard card = scorer.card();
  follow_saved_card(flags, common.init, card);

  const std::unique_ptr<SampleReader> reader = SampleReader::open_live(live_standard_input(), card.schema);
  std::vector<Sample> samples;
  const auto answer = [&] {
    const std::vector<Sample> asked = std::exchange(samples, {});
    if (asked.empty()) return;
    std::string lines;
    for (auto sample = asked.begin(); const double probability : scorer.probabilities(asked))
      lines += answer_line(flags, sample++->kept, probability);
    if (!write_all(STDOUT_FILENO, lines)) fail_with_errno<FileError>("standard output: cannot be written");
  };
  try {
    for (Sample sample; reader->next();) {
      reader->parse(sample);
      samples.push_back(sample);
      if (!reader->has_line_waiting()) answer();
    }
  } catch (const FileError&) {
    answer();  // The lines before a bad one.
    throw;
  }
  answer();
  return true;
}

}  // namespace paddle_dp::models
