#include "launcher/supervisor/rank_output.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>

#include <cstring>

#include "launcher/supervisor/console.h"
#include "launcher/supervisor/log_files.h"
#include "runtime/base/check.h"
#include "runtime/base/terminal.h"

namespace paddle_dp::launcher {
namespace {

constexpr size_t longest_line = 1 << 20;
constexpr size_t kept_lines = 20;
constexpr size_t longest_kept_line = 1000;

bool open_terminal_like(int model, size_t margin, std::array<int, 2>& ends) {
  termios modes{};
  winsize size{};
  if (tcgetattr(model, &modes) != 0) return false;
  ioctl(model, TIOCGWINSZ, &size);
  if (size.ws_col > margin) size.ws_col -= margin;
  modes.c_oflag &= ~OPOST;
  return openpty(&ends[0], &ends[1], nullptr, &modes, &size) == 0;
}

}  // namespace

RankOutput::RankOutput(int rank, FileDescriptor log, bool shown)
    : tag_(fmt::format("[rank {}] ", rank)), log_(std::move(log)), shown_(shown) {}

FileDescriptor RankOutput::open_stream(int number) {
  std::array<int, 2> ends{};
  Stream& stream = streams_.at(number - STDOUT_FILENO);
  stream.is_terminal = shown_ && open_terminal_like(number, tag_.size(), ends);
  if (!stream.is_terminal && pipe(ends.data()) != 0) fail_with_errno("cannot make a pipe");
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  stream.source = FileDescriptor(ends[0]);
  return FileDescriptor(ends[1]);
}

void RankOutput::log(std::string_view bytes) {
  if (!log_ || write_all(log_.get(), bytes)) return;
  say(fmt::format("{}its log ends here: {}", tag_, std::strerror(errno)));
  log_ = {};
}

// What a log should hold of a terminal's line, with its newline; often nothing if `end` is a carriage return.
std::string RankOutput::plain_copy(Stream& stream, std::string line, char end) {
  for (size_t at = 0; (at = line.find(erase_line, at)) != std::string::npos;) line.erase(at, erase_line.size());
  if (end == '\n') {
    const std::string drawn = std::exchange(stream.drawn, {});
    return (line.empty() ? drawn : line) + '\n';
  }
  if (line.empty()) return "";
  if (Clock::now() < stream.next_drawing_logged) {
    stream.drawn = std::move(line);
    return "";
  }
  stream.drawn.clear();
  stream.next_drawing_logged = Clock::now() + std::chrono::seconds(10);
  return line + '\n';
}

bool RankOutput::read_once(Stream& stream) {
  if (!stream.source) return false;
  std::array<char, 1 << 16> buffer;
  const ssize_t length = read(stream.source.get(), buffer.data(), buffer.size());
  if (length == 0 || (length < 0 && errno != EAGAIN)) stream.source = {};
  if (length <= 0) return false;
  const std::string_view bytes(buffer.data(), length);
  if (!stream.is_terminal) log(bytes);
  stream.pending += bytes;
  if (stream.pending.size() > longest_line) stream.pending += '\n';
  if (bytes.find_first_of("\r\n") != std::string_view::npos || stream.pending.ends_with('\n')) pass_lines(stream);
  return true;
}

// A carriage return ends a line too, as progress bars send nothing else.
void RankOutput::pass_lines(Stream& stream) {
  const std::string_view text = stream.pending;
  std::string tagged;
  std::string plain;
  size_t start = 0;
  for (size_t end = 0; (end = text.find_first_of("\r\n", start)) != std::string_view::npos; start = end + 1) {
    const std::string_view line = text.substr(start, end - start);
    if (text.substr(end).starts_with("\r\n")) ++end;
    if (!line.empty() || text[end] == '\n') tagged += tag_;
    tagged.append(line).push_back(text[end]);
    if (stream.is_terminal) plain += plain_copy(stream, std::string(line), text[end]);
    if (!line.empty() && text[end] == '\n') last_lines_.emplace_back(line.substr(0, longest_kept_line));
    if (last_lines_.size() > kept_lines) last_lines_.pop_front();
  }
  stream.pending.erase(0, start);
  log(plain);
  if (shown_) show(stream.number, tagged);
}

void RankOutput::pump() {
  for (Stream& stream : streams_) read_once(stream);
}

void RankOutput::drain() {
  for (Stream& stream : streams_) {
    // Bounded, because a child of the rank may go on writing.
    for (int reads = 0; reads < 64 && read_once(stream); ++reads) continue;
    if (!stream.drawn.empty()) log(std::exchange(stream.drawn, {}) + '\n');
    if (stream.pending.empty()) continue;
    stream.pending += '\n';
    pass_lines(stream);
  }
}

}  // namespace paddle_dp::launcher
