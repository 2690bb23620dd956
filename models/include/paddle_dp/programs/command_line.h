#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace paddle_dp::models {

/// A program's flags. It keeps CLI11, which is slow to compile, out of the programs. The variables must outlive
/// `parse`.
class CommandLine {
 public:
  /// Sets what `--help` gives as a flag's default. Without it, that is the value that the variable had when it was
  /// added, so it is needed where an empty variable stands for a choice that is made later.
  struct Flag {
    void by_default(std::string text) const { shown = std::move(text); }
    void by_default(int64_t number) const { shown = std::to_string(number); }
    std::string& shown;
  };

  CommandLine(const std::string& description, const std::string& example);
  ~CommandLine();

  void add(const std::string& flag, bool& value, const std::string& help);
  /// With `choices`, no other value is accepted.
  Flag add(const std::string& flag, std::string& value, const std::string& help,
           const std::vector<std::string>& choices = {});
  /// Takes several values, or one with `separator` between them.
  Flag add(const std::string& flag, std::vector<std::string>& values, const std::string& help, char separator = '\0');
  Flag add(const std::string& flag, int64_t& value, const std::string& help, int64_t least = 1);
  Flag add(const std::string& flag, std::optional<int64_t>& value, const std::string& help, int64_t least = 1);
  /// Numbers are finite and not negative.
  Flag add(const std::string& flag, double& value, const std::string& help);
  Flag add(const std::string& flag, std::optional<double>& value, const std::string& help);

  /// Paths to read, which hosts may spell differently.
  Flag add_input(const std::string& flag, std::string& path, const std::string& help);
  Flag add_input(const std::string& flag, std::vector<std::string>& paths, const std::string& help);
  /// A file that rank 0 writes.
  void add_output(const std::string& flag, std::string& path, const std::string& help);
  /// For a flag that other code adds, before or after this call.
  Flag flag(const std::string& name) { return {defaults_[name]}; }
  /// Says that a flag which has been added does not affect the result, so that ranks may differ in it.
  void let_ranks_differ(const std::string& flag) { shown_.erase(flag); }

  /// False if help was asked for and printed. Throws `InvalidArgument` for a bad flag.
  bool parse(int argc, const char* const* argv);
  /// After `parse`: what every rank must have as rank 0 has it, by flag.
  std::map<std::string, std::string> shared_values() const;
  /// After `parse`: whether the program has this input, and it holds a path.
  bool has_input(const std::string& flag) const;
  /// After `parse`: the paths of the outputs that were given, by flag.
  std::map<std::string, std::string> outputs() const;

 private:
  Flag starts_as(const std::string& flag, const std::string& value);

  std::unique_ptr<CLI::App> app_;
  std::map<std::string, std::string> defaults_;
  std::map<std::string, std::function<std::string()>> shown_;  // The current value of each flag that ranks compare.
  std::map<std::string, const std::string*> outputs_;
};

}  // namespace paddle_dp::models
