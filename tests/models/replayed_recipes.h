#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tests/launcher/launch.h"
#include "tests/models/sample_files.h"

namespace paddle_dp::test {

inline const std::vector<std::string> replayed_recipes{"mlp", "cnn", "resnet", "word2vec", "gpt", "lstm", "gru", "ctr"};

/// A small run of a recipe, whose epochs end in a short batch.
inline Words small_recipe(const std::string& name, const ScratchDir& folder) {
  const auto command = [](const std::string& program, const std::string& data, const std::string& flags) {
    return Words{built("bin/train-" + program), "--data", data} + launcher::split_words(flags);
  };
  if (name == "mlp" || name == "cnn") return command("mnist", write_idx_folder(folder), "--batch 4 --model " + name);
  if (name == "resnet") return command("resnet", write_idx_folder(folder), "--batch 4");
  if (name == "word2vec")
    return command(name, folder.write("text", two_letter_words(40)),
                   "--subsampling 0 --min-count 1 --batch 30 --width 8");
  if (name == "ctr") {
    std::string log = "click,item,place\n";
    for (int i = 0; i < 50; ++i) log += fmt::format("{},item{},place{}\n", i % 3 / 2, i % 6, i * i % 23);
    return command(name, folder.write("log", log), "--batch 4 --hidden 4 --table-rows 64 --no-shuffle");
  }
  const std::string text = folder.write("text", two_letter_words(150));
  const std::string flags = "--batch 4 --context 8 --width 16 --depth 1 --dropout 0.1 --held-out-windows 2 --sample 0";
  return name == "gpt" ? command(name, text, flags) : command("lstm", text, flags + " --model " + name);
}

/// Trains a recipe eagerly, and then with capture and a resume in the middle, through skipped steps and a schedule.
/// `launch` runs a program on its ranks.
inline void expect_replay_equals_eager(const std::string& name, const ScratchDir& folder,
                                       const std::function<Outcome(const Words&)>& launch) {
  SCOPED_TRACE(name);
  const Words program =
      small_recipe(name, folder) + Words{"--report", folder / "report"} +
      launcher::split_words("--steps 20 --schedule cosine --warmup 3 --clip-norm 1 --amp fp16 --print-plan") +
      Words{"--loss-scale", "1e7"};
  const auto report_of = [&](const Words& flags) {
    const Outcome outcome = launch(program + flags);
    EXPECT_THAT(outcome, Ended(0, testing::_));
    nlohmann::json report = nlohmann::json::parse(read_file(folder / "report"));
    report["output"] = outcome.output.substr(std::min(outcome.output.rfind("Capture is"), outcome.output.size()));
    return report;
  };
  const nlohmann::json eager = report_of({"--capture", "off"});
  EXPECT_EQ(eager["skipped_steps"] > 0, name != "word2vec");  // That has no 16-bit arithmetic to overflow.

  const Words saving{"--checkpoint-dir", folder / "saved", "--checkpoint-every", "10"};
  const nlohmann::json captured = report_of(saving);
  EXPECT_EQ(captured["losses"], eager["losses"]);
  EXPECT_EQ(captured["weights_digest"], eager["weights_digest"]);
  // In train-ctr a rank's share of the batch differs from step to step, and each size is recorded anew.
  const std::string replayed = name == "ctr" ? "[5-9]" : "1[0-9]";
  EXPECT_THAT(captured["output"].get<std::string>(), testing::ContainsRegex(replayed + " of this rank's 20 parts"));

  std::vector<std::filesystem::path> saved;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "saved")) {
    if (entry.is_directory()) saved.push_back(entry.path());
  }
  std::filesystem::remove_all(std::ranges::max(saved));
  const nlohmann::json resumed = report_of(saving);
  EXPECT_EQ(resumed["losses"].size(), 10);
  EXPECT_EQ(resumed["weights_digest"], eager["weights_digest"]);
  EXPECT_THAT(resumed["output"].get<std::string>(), testing::ContainsRegex("and [1-9] of this rank's 10 parts"));
}

}  // namespace paddle_dp::test
