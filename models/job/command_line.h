#pragma once

#include <cstdint>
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

  /// False if help was asked for and printed. Throws `InvalidArgument` for a bad flag.
  bool parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace paddle_dp::models
