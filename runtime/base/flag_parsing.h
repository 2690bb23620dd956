#pragma once

#include <iostream>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "runtime/base/check.h"
#include "runtime/base/spelling.h"

// For the programs, which link CLI11.
namespace paddle_dp {

/// "unknown flag --x", with the nearest of those that `app` knows.
inline std::string unknown_flag_message(const CLI::App& app, const std::string& flag) {
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back(name);
  }
  return fmt::format("unknown flag {}{}", flag, did_you_mean(flag, known, "--"));
}

/// A flag's description with its default, in the form that every program's `--help` has.
inline std::string with_default(const std::string& help, const std::string& value) {
  return value.empty() ? help : fmt::format("{} (default: {})", help, value);
}

/// False if help was asked for and printed. Throws `InvalidArgument` for a bad flag.
inline bool parse_flags(CLI::App& app, int argc, const char* const* argv) try {
  app.parse(argc, argv);
  return true;
} catch (const CLI::CallForHelp&) {
  std::cout << app.help();
  return false;
} catch (const CLI::ParseError& error) {
  // The value of an unknown flag is taken for something else, and that may be what CLI11 complains of.
  for (const std::string& word : app.remaining()) {
    if (word.starts_with("--") && word != "--")
      fail("{}; --help lists the flags", unknown_flag_message(app, word.substr(0, word.find('='))));
  }
  fail("{}; --help lists the flags", error.what());
}

}  // namespace paddle_dp
