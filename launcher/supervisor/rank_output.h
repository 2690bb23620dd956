#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

/// Writes all of `text` to a file, and returns whether it could.
bool write_all(int descriptor, std::string_view text);

/// Does nothing for "", which stands for no logs. Throws `FileError`.
void create_log_folder(const std::string& path);

/// Opens a log for appending, after emptying it if `overwrite`. Throws `FileError`.
FileDescriptor open_log(const std::string& path, bool overwrite);

/// Carries one rank's standard output and error to its log, and as whole, tagged lines to the launcher's.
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
    std::string pending;
  };

  bool read_once(Stream& stream);
  void pass_lines(Stream& stream);

  std::string tag_;
  FileDescriptor log_;
  bool shown_;
  std::array<Stream, 2> streams_{{{STDOUT_FILENO}, {STDERR_FILENO}}};
  std::deque<std::string> last_lines_;
};

}  // namespace paddle_dp::launcher
