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
  CommandLine(const std::string& description, const std::string& example);
  ~CommandLine();

  void add(const std::string& flag, bool& value, const std::string& help);
  /// With `choices`, no other value is accepted.
  void add(const std::string& flag, std::string& value, const std::string& help,
           const std::vector<std::string>& choices = {});
  /// Takes several values, or one with `separator` between them.
  void add(const std::string& flag, std::vector<std::string>& values, const std::string& help, char separator = '\0');
  void add(const std::string& flag, int64_t& value, const std::string& help, int64_t least = 1);
  void add(const std::string& flag, std::optional<int64_t>& value, const std::string& help, int64_t least = 1);
  /// Numbers are finite and not negative.
  void add(const std::string& flag, double& value, const std::string& help);
  void add(const std::string& flag, std::optional<double>& value, const std::string& help);

  /// Paths to read, which hosts may spell differently.
  void add_input(const std::string& flag, std::string& path, const std::string& help);
  void add_input(const std::string& flag, std::vector<std::string>& paths, const std::string& help);
  /// A file that rank 0 writes.
  void add_output(const std::string& flag, std::string& path, const std::string& help);
  /// Says that a flag which has been added does not affect the result, so that ranks may differ in it.
  void let_ranks_differ(const std::string& flag) { shown_.erase(flag); }

  /// False if help was asked for and printed. Throws `InvalidArgument` for a bad flag.
  bool parse(int argc, const char* const* argv);
  /// After `parse`: what every rank must have as rank 0 has it, by flag.
  std::map<std::string, std::string> shared_values() const;
  /// After `parse`: the paths of the outputs that were given, by flag.
  std::map<std::string, std::string> outputs() const;

 private:
  std::unique_ptr<CLI::App> app_;
  std::map<std::string, std::function<std::string()>> shown_;  // The current value of each flag that ranks compare.
  std::map<std::string, const std::string*> outputs_;
};

}  // namespace paddle_dp::models
