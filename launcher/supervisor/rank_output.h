#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>

#include "launcher/supervisor/signals.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

/// Carries one rank's standard output and error to its log, and as whole, tagged lines to the launcher's.
/// Of a line that the rank keeps redrawing on a terminal, the log gets a plain copy every ten seconds.
class RankOutput {
 public:
  /// `log` may be empty.
  RankOutput(int rank, FileDescriptor log, bool shown);

  /// The rank's end of `STDOUT_FILENO` or `STDERR_FILENO`. It is a terminal if the launcher's is one, so that the rank
  /// buffers and draws as it would alone.
  FileDescriptor open_stream(int number);

  /// Readable when `pump` has work; -1 once closed.
  std::array<int, 2> descriptors() const { return {streams_[0].source.get(), streams_[1].source.get()}; }

  void pump();
  /// After the rank's end: also passes on what is still under way, and a last line without a newline.
  void drain();

  const std::deque<std::string>& last_lines() const { return last_lines_; }

 private:
  struct Stream {
    int number;
    FileDescriptor source;
    bool is_terminal = false;
    std::string pending;
    std::string drawn;  // The line that a carriage return has just ended, unless it has been logged.
    Clock::time_point next_drawing_logged;
  };

  bool read_once(Stream& stream);
  void pass_lines(Stream& stream);
  void log(std::string_view bytes);
  static std::string plain_copy(Stream& stream, std::string line, char end);

  std::string tag_;
  FileDescriptor log_;
  bool shown_;
  std::array<Stream, 2> streams_{{{STDOUT_FILENO}, {STDERR_FILENO}}};
  std::deque<std::string> last_lines_;
};

}  // namespace paddle_dp::launcher
