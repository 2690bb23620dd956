#pragma once

#include <algorithm>
#include <regex>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "launcher/plan/words.h"
#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

using launcher::Words;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

inline Words operator+(Words first, const Words& second) {
  launcher::append(first, second);
  return first;
}

/// paddle-launch with `flags`, split as a shell would, and then `program`.
inline Words launch_command(const std::string& flags, const Words& program) {
  return Words{built("bin/paddle-launch")} + launcher::split_words(flags) + program;
}

inline Words shell(const std::string& script) { return {"sh", "-c", script}; }

inline Words joining_rank() { return {built("tests/bin/joining_rank")}; }

/// A rank that prints "pid N" for itself and for a child that has escaped into its own session, then "ready R".
inline Words sleeping_rank() {
  return shell("setsid sleep 600 & echo pid $!; echo pid $$; echo ready $RANK; exec sleep 600");
}

/// Whether `output` has lines of "pid N", and all those processes end.
inline bool all_processes_end(const std::string& output) {
  const std::regex line("\\] pid ([0-9]+)");
  const std::sregex_iterator first(output.begin(), output.end(), line);
  const auto has_ended = [](const std::smatch& match) {
    const std::string stat = read_file("/proc/" + match.str(1) + "/stat");
    return stat.empty() || stat.find(") Z") != std::string::npos;
  };
  return first != std::sregex_iterator() &&
         eventually([&] { return std::all_of(first, std::sregex_iterator(), has_ended); });
}

/// Arguments that shells, mpirun and sbatch are apt to change.
inline Words awkward_arguments() {
  return {"two words", "it's", "\"q\"", "$HOME", "`id`",   "",  ":",       "--mca", "a",
          "b",         "-np",  "*",     "a\\b",  "x\r\ny", "é", "#SBATCH", "--help"};
}

/// A program that stores its arguments in `file`.RANK, and what it must store for the awkward ones.
inline Words argument_recorder(const std::string& file) {
  return Words{"sh", "-c", R"(printf '<%s>' "$@" >"$0.$RANK")", file} + awkward_arguments();
}
inline std::string recorded_arguments() {
  std::string text;
  for (const std::string& word : awkward_arguments()) text += "<" + word + ">";
  return text;
}

MATCHER_P2(Ended, status, output,
           "has status " + std::to_string(status) + " and an output that " +
               testing::DescribeMatcher<std::string>(output)) {
  *result_listener << "the status is " << arg.status << ", after:\n" << arg.output;
  return arg.status == status && testing::Value(arg.output, output);
}

}  // namespace paddle_dp::test
