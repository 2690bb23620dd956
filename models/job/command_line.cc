#include "models/job/command_line.h"

#include <charconv>
#include <cmath>

#include "runtime/base/flag_parsing.h"

namespace paddle_dp::models {
namespace {

// CLI11's own conversion reads 010 as octal, and takes the nearest value to one that does not fit.
template <class Number, class Target>
CLI::Option* add_number(CLI::App& app, const std::string& flag, Target& value, const std::string& help, Number least) {
  constexpr bool whole = std::is_integral_v<Number>;
  const auto store = [&value, flag, least](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    require(error == std::errc{} && *end == '\0' && std::isfinite(number) && number >= least,
            "{} must be a {}number of at least {}, not '{}'", flag, whole ? "whole " : "", least, text);
    value = number;
  };
  return app.add_option_function<std::string>(flag, store, help)->type_name(whole ? "N" : "X");
}

}  // namespace

CommandLine::CommandLine(const std::string& description, const std::string& example)
    : app_(std::make_unique<CLI::App>(description)) {
  app_->footer("Example: " + example);
  app_->option_defaults()->take_last();
}

CommandLine::~CommandLine() = default;

void CommandLine::add(const std::string& flag, bool& value, const std::string& help) {
  app_->add_flag(flag, value, help);
}

void CommandLine::add(const std::string& flag, std::string& value, const std::string& help,
                      const std::vector<std::string>& choices) {
  CLI::Option* option = app_->add_option(flag, value, help)->default_str(value);
  if (!choices.empty()) option->check(CLI::IsMember(choices));
}

void CommandLine::add(const std::string& flag, std::vector<std::string>& values, const std::string& help,
                      char separator) {
  app_->add_option(flag, values, help)->delimiter(separator)->take_all();
}

void CommandLine::add(const std::string& flag, int64_t& value, const std::string& help, int64_t least) {
  add_number(*app_, flag, value, help, least)->default_str(std::to_string(value));
}

void CommandLine::add(const std::string& flag, std::optional<int64_t>& value, const std::string& help, int64_t least) {
  add_number(*app_, flag, value, help, least);
}

void CommandLine::add(const std::string& flag, double& value, const std::string& help) {
  add_number(*app_, flag, value, help, 0.0)->default_str(fmt::format("{}", value));
}

void CommandLine::add(const std::string& flag, std::optional<double>& value, const std::string& help) {
  add_number(*app_, flag, value, help, 0.0);
}

bool CommandLine::parse(int argc, const char* const* argv) { return parse_flags(*app_, argc, argv); }

}  // namespace paddle_dp::models
