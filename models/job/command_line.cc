#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <paddle_dp/programs/command_line.h>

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

constexpr const char* absent = "not given";

template <class Number>
std::string text_of(const std::optional<Number>& number) {
  return number ? fmt::to_string(*number) : absent;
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
  shown_[flag] = [&value] { return value ? "given" : absent; };
}

CommandLine::Flag CommandLine::add(const std::string& flag, std::string& value, const std::string& help,
                                   const std::vector<std::string>& choices) {
  CLI::Option* option = app_->add_option(flag, value, help);
  if (!choices.empty()) option->check(CLI::IsMember(choices));
  shown_[flag] = [&value] { return value.empty() ? absent : value; };
  return starts_as(flag, value);
}

CommandLine::Flag CommandLine::add(const std::string& flag, std::vector<std::string>& values, const std::string& help,
                                   char separator) {
  app_->add_option(flag, values, help)->delimiter(separator)->take_all();
  shown_[flag] = [&values] { return values.empty() ? absent : fmt::to_string(fmt::join(values, ",")); };
  return this->flag(flag);
}

CommandLine::Flag CommandLine::add(const std::string& flag, int64_t& value, const std::string& help, int64_t least) {
  add_number(*app_, flag, value, help, least);
  shown_[flag] = [&value] { return fmt::to_string(value); };
  return starts_as(flag, fmt::to_string(value));
}

CommandLine::Flag CommandLine::add(const std::string& flag, std::optional<int64_t>& value, const std::string& help,
                                   int64_t least) {
  add_number(*app_, flag, value, help, least);
  shown_[flag] = [&value] { return text_of(value); };
  return this->flag(flag);
}

CommandLine::Flag CommandLine::add(const std::string& flag, double& value, const std::string& help) {
  add_number(*app_, flag, value, help, 0.0);
  shown_[flag] = [&value] { return fmt::to_string(value); };
  return starts_as(flag, fmt::to_string(value));
}

CommandLine::Flag CommandLine::add(const std::string& flag, std::optional<double>& value, const std::string& help) {
  add_number(*app_, flag, value, help, 0.0);
  shown_[flag] = [&value] { return text_of(value); };
  return this->flag(flag);
}

CommandLine::Flag CommandLine::add_input(const std::string& flag, std::string& path, const std::string& help) {
  add(flag, path, help);
  shown_[flag] = [&path] { return path.empty() ? absent : "given"; };
  return this->flag(flag);
}

CommandLine::Flag CommandLine::add_input(const std::string& flag, std::vector<std::string>& paths,
                                         const std::string& help) {
  add(flag, paths, help);
  shown_[flag] = [&paths] { return paths.empty() ? absent : "given"; };
  return this->flag(flag);
}

void CommandLine::add_output(const std::string& flag, std::string& path, const std::string& help) {
  add(flag, path, help);
  let_ranks_differ(flag);
  outputs_[flag] = &path;
}

CommandLine::Flag CommandLine::starts_as(const std::string& flag, const std::string& value) {
  return {defaults_.try_emplace(flag, value).first->second};
}

bool CommandLine::parse(int argc, const char* const* argv) {
  for (const auto& [flag, value] : defaults_) {
    CLI::Option* option = app_->get_option(flag);
    option->description(with_default(option->get_description(), value));
  }
  return parse_flags(*app_, argc, argv);
}

std::map<std::string, std::string> CommandLine::shared_values() const {
  std::map<std::string, std::string> values;
  for (const auto& [flag, show] : shown_) values[flag] = show();
  // Another rank may leave an output out. If only that rank had it, nothing would be written.
  for (const auto& [flag, path] : outputs()) values[flag] = "given";
  return values;
}

bool CommandLine::has_input(const std::string& flag) const {
  return shown_.contains(flag) && shown_.at(flag)() != absent;
}

std::map<std::string, std::string> CommandLine::outputs() const {
  std::map<std::string, std::string> given;
  for (const auto& [flag, path] : outputs_) {
    if (!path->empty()) given[flag] = *path;
  }
  return given;
}

}  // namespace paddle_dp::models
