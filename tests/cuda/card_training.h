#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "tests/launcher/launch.h"

// Training on simulated cards, compared with one rank on the CPU.
namespace paddle_dp::test {

/// A folder of 48 random images in each part, which is far quicker to read and to evaluate than the real data.
inline std::string write_images(const ScratchDir& folder) {
  constexpr char count = 48;
  std::string pixels(size_t{count} * 28 * 28, 0);
  std::ranges::generate(pixels,
                        [state = 1U]() mutable { return static_cast<char>((state = state * 1664525U + 1U) >> 24U); });
  std::string labels;
  for (char i = 0; i < count; ++i) labels += static_cast<char>(i % 10);
  for (const std::string part : {"train", "t10k"}) {
    folder.write(part + "-images-idx3-ubyte",
                 std::string{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 28, 0, 0, 0, 28} + pixels);
    folder.write(part + "-labels-idx1-ubyte", std::string{0, 0, 8, 1, 0, 0, 0, count} + labels);
  }
  return folder.path();
}

inline Words mnist_training(const ScratchDir& folder, const std::string& flags = "--steps 3") {
  return Words{built("bin/train-mnist"),
               "--data",
               write_images(folder),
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
