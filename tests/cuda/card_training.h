#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tests/launcher/launch.h"
#include "tests/models/sample_files.h"

// Training on simulated cards, compared with one rank on the CPU.
namespace paddle_dp::test {

inline Words mnist_training(const ScratchDir& folder, const std::string& flags = "--steps 3") {
  return Words{built("bin/train-mnist"),
               "--data",
               write_idx_folder(folder),
               "--batch",
               "12",
               "--optimizer",
               "momentum",
               "--lr",
               "0.05"} +
         launcher::split_words(flags);
}

inline Words with_report(const Words& program, const ScratchDir& folder) {
  return program + Words{"--report", folder / "report.json"};
}

/// `outcome` is that of a job that has run `with_report(program, folder)` on the cards 0 to `cards` - 1 of its host.
inline void expect_like_cpu(const Outcome& outcome, const Words& program, const ScratchDir& folder, int cards,
                            const std::string& backend, double tolerance = 1e-4) {
  ASSERT_THAT(outcome, Ended(0, testing::_));
  for (int card = 0; card < cards; ++card)
    EXPECT_THAT(outcome.output, HasSubstr(fmt::format("simulated card {}:", card)));
  const auto report = nlohmann::json::parse(read_file(folder / "report.json"));
  EXPECT_EQ(report["backend"], backend);
  const auto digests = report["weights_digest"].get<Words>();
  EXPECT_THAT(digests, testing::Each(digests.at(0)));

  ASSERT_THAT(run(with_report(program, folder) + Words{"--device", "cpu", "--threads", "1"}), Ended(0, testing::_));
  const auto expected = nlohmann::json::parse(read_file(folder / "report.json"));
  EXPECT_THAT(report["losses"].get<std::vector<double>>(),
              testing::Pointwise(testing::DoubleNear(tolerance), expected["losses"].get<std::vector<double>>()));
  EXPECT_NEAR(report["metrics"]["loss"].get<double>(), expected["metrics"]["loss"].get<double>(), tolerance);
}

}  // namespace paddle_dp::test
