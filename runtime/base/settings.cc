#include "runtime/base/settings.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

void read_setting(const char* name, std::string& field) {
  if (const char* value = std::getenv(name); value != nullptr && *value != '\0') field = value;
}

void read_setting(const char* name, Seconds& field) {
  std::string text;
  read_setting(name, text);
  if (text.empty()) return;
  constexpr double longest = 1e9;  // Still fits a clock's nanoseconds.
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  require(error == std::errc{} && *end == '\0' && seconds > 0 && seconds <= longest,
          "{} is '{}', but must be a number of seconds above 0 and at most {}", name, text, longest);
  field = Seconds(seconds);
  log_verbose(1, "{} is {}", name, text);
}

}  // namespace

Settings read_settings() {
  Settings values;
  read_setting("PADDLE_DP_TIMEOUT", values.timeout);
  read_setting("PADDLE_DP_STALL_WARNING", values.stall_warning);
  read_setting("PADDLE_DP_JOIN_TIMEOUT", values.join_timeout);
  read_setting("PADDLE_DP_RENDEZVOUS", values.rendezvous);
  read_setting("PADDLE_DP_JOB_TOKEN", values.job_token);
  read_setting("PADDLE_DP_INTERFACE", values.interface);
  read_setting("PADDLE_DP_BACKEND", values.backend);
  return values;
}

const Settings& settings() {
  static const Settings values = read_settings();
  return values;
}

}  // namespace paddle_dp
