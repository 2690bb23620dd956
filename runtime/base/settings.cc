#include "runtime/base/settings.h"

#include <algorithm>
#include <charconv>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/log.h"
#include "runtime/base/spelling.h"

namespace paddle_dp {
namespace {

class SettingsReader {
 public:
  void read(const char* name, std::string& field) {
    known_.emplace_back(name);
    field = variable(environment_, std::string(prefix) + name);
  }

  void read(const char* name, std::string& field, std::string_view choice, std::string_view other_choice) {
    read(name, field);
    require(field.empty() || field == choice || field == other_choice, "{}{} is '{}', but must be {} or {}", prefix,
            name, field, choice, other_choice);
  }

  void read(const char* name, Seconds& field) {
    std::string text;
    read(name, text);
    if (text.empty()) return;
    constexpr double longest = 1e9;  // Still fits a clock's nanoseconds.
    double seconds = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
    require(error == std::errc{} && *end == '\0' && seconds > 0 && seconds <= longest,
            "{}{} is '{}', but must be a number of seconds above 0 and at most {}", prefix, name, text, longest);
    field = Seconds(seconds);
    log_verbose(1, "{}{} is {}", prefix, name, text);
  }

  void warn_of_unread() const {
    for (const auto& [name, value] : environment_) {
      if (!name.starts_with(prefix) || value.empty()) continue;
      const std::string rest = name.substr(prefix.size());
      if (std::ranges::count(known_, rest) > 0) continue;
      log_warning("{} is not a setting, and has no effect{}", name, did_you_mean(rest, known_, prefix));
    }
  }

 private:
  static constexpr std::string_view prefix = "PADDLE_DP_";

  Environment environment_ = current_environment();
  std::vector<std::string> known_;
};

Settings read_settings() {
  Settings values;
  SettingsReader reader;
  reader.read("TIMEOUT", values.timeout);
  reader.read("STALL_WARNING", values.stall_warning);
  reader.read("JOIN_TIMEOUT", values.join_timeout);
  reader.read("RENDEZVOUS", values.rendezvous);
  reader.read("JOB_TOKEN", values.job_token);
  reader.read("INTERFACE", values.interface);
  reader.read("BACKEND", values.backend, "gloo", "mpi");
  reader.read("PROGRESS", values.progress, "live", "lines");
  reader.read("STATUS_PAGE", values.status_page);
  reader.read("RESTART_MEMORY", values.restart_memory);
  reader.read("FIRST_STEP_FILE", values.first_step_file);
  reader.warn_of_unread();
  return values;
}

}  // namespace

const Settings& settings() {
  static const Settings values = read_settings();
  return values;
}

}  // namespace paddle_dp
