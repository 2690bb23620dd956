#include "runtime/base/log.h"

#include <atomic>
#include <cstdio>

#include <glog/logging.h>

namespace paddle_dp {
namespace {

std::atomic<int> log_rank = -1;

// Initialising glog is the host program's right, and glog complains about lines that reach its files before that.
class StandardErrorSink : public google::LogSink {
 public:
  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& time, const char* message, size_t length) override {
    std::fputs((ToString(severity, file, line, time, message, length) + '\n').c_str(), stderr);
  }
};

}  // namespace

void set_log_rank(int rank) { log_rank = rank; }

bool log_is_verbose(int level) { return FLAGS_v >= level; }

void write_log(Severity severity, std::string_view message) {
  StandardErrorSink sink;
  const bool initialised = google::IsGoogleLoggingInitialized();
  google::LogMessage line("paddle_dp", 0, severity == Severity::warning ? google::GLOG_WARNING : google::GLOG_INFO,
                          initialised ? nullptr : &sink, initialised);
  if (const int rank = log_rank; rank >= 0) line.stream() << "rank " << rank << ": ";
  line.stream() << message;
}

}  // namespace paddle_dp
