#pragma once

#include <sstream>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "models/ctr/job/planted_log.h"
#include "tests/models/training_run.h"

namespace paddle_dp::test {

/// Its folder has day1.csv to day4.csv, of 1,001 to 1,004 samples.
class TrainCtr : public TrainingProgram {
 protected:
  TrainCtr() : TrainingProgram("train-ctr") {
    for (const int day : {1, 2, 3, 4}) {
      const models::TextSource source = models::planted_log(1000 + day, Generator(day));
      std::string text(source.stored_bytes, ' ');
      source.open()(text);
      folder.write(fmt::format("day{}.csv", day), text);
    }
  }

  std::vector<double> numbers_in(const std::string& name) const {
    std::istringstream text(read_file(folder / name));
    return {std::istream_iterator<double>(text), {}};
  }

  /// Runs a line of Bash, in which `ctr` is train-ctr alone, and `on N` starts it on N ranks.
  Outcome in_shell(const std::string& line) const {
    const std::string functions = R"(ctr() { "$0" --device cpu --threads 1 "$@"; }; launcher=$1
        on() { "$launcher" --nproc "$1" "$0" --device cpu --threads 1 --report report.json "${@:2}"; }; )";
    return run({"bash", "-c", functions + line, built("bin/train-ctr"), built("bin/paddle-launch")},
               {.directory = folder.path()});
  }

  /// The report of such a line, which must succeed.
  nlohmann::json report_of(const std::string& line) const {
    const Outcome outcome = in_shell(line);
    if (outcome.status != 0) throw std::runtime_error(outcome.output);
    return nlohmann::json::parse(read_file(folder / "report.json"));
  }

  const std::string days =
      "--data day1.csv day2.csv day3.csv --test day4.csv --numeric price,quality --table-rows 4096 ";
};

inline auto has_losses_of(const nlohmann::json& report) {
  return testing::ResultOf([](const nlohmann::json& other) { return other["losses"].get<std::vector<double>>(); },
                           testing::Pointwise(testing::DoubleNear(1e-4), report["losses"].get<std::vector<double>>()));
}

}  // namespace paddle_dp::test
