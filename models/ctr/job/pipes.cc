#include "models/ctr/job/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

std::string name_of_pipe(const std::filesystem::path& path) {
  return path == standard_input ? "standard input" : path.native();
}

size_t read_what_has_come(int descriptor, std::span<char> buffer, const std::string& name,
                          const std::stop_token& stop = {}) {
  constexpr int patience_ms = 100;
  for (pollfd input{descriptor, POLLIN, 0}; TEMP_FAILURE_RETRY(poll(&input, 1, patience_ms)) == 0;)
    require<FileError>(!stop.stop_requested(), "{}: is no longer wanted", name);
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
  if (count < 0) fail_with_errno<FileError>("{}: cannot be read", name);
  return static_cast<size_t>(count);
}

// A named pipe is opened without waiting for its writer, so that the wait can be ended. `poll` waits in its place.
FileDescriptor open_pipe(const std::filesystem::path& path) {
  FileDescriptor file(path == standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_with_errno<FileError>("{}: cannot be opened", name_of_pipe(path));
  return file;
}

// A shell command, in a process group of its own so that a whole pipeline can be ended.
class Filter {
 public:
  Filter(const std::string& command, const FileDescriptor& input, std::string name) : name_(std::move(name)) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_with_errno<FileError>("{}: cannot make a pipe", name_);
    output_ = FileDescriptor(ends[0]);
    const FileDescriptor its_output(ends[1]);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, its_output.get(), STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    // With pipefail, `zcat | awk` does not pass a damaged file off as a short one.
    const std::array<const char*, 6> words{"bash", "-o", "pipefail", "-c", command.c_str(), nullptr};
    errno = posix_spawnp(&process_, words[0], &files, &attributes, const_cast<char* const*>(words.data()), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (process_ == 0) fail_with_errno<FileError>("{}: cannot start bash", name_);
  }
  ~Filter() {
    if (process_ == 0) return;
    kill(-process_, SIGKILL);
    wait_for_status();
  }
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;

  size_t read_some(std::span<char> buffer, const std::stop_token& stop) {
    const size_t count = read_what_has_come(output_.get(), buffer, name_, stop);
    if (count > 0 || process_ == 0) return count;
    const int status = wait_for_status();
    require<FileError>(status == 0, "{}: the command has ended with status {}", name_,
                       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
  }

 private:
  int wait_for_status() {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(process_, &status, 0));
    process_ = 0;
    return status;
  }

  std::string name_;
  FileDescriptor output_;
  pid_t process_ = 0;
};

ByteSource bytes_read_once(const std::filesystem::path& path, const std::string& command, const std::string& name,
                           const std::stop_token& stop) {
  if (command.empty()) {
    return [=, file = std::make_shared<FileDescriptor>(open_pipe(path))](std::span<char> buffer) {
      return fill_buffer(buffer,
                         [&](std::span<char> rest) { return read_what_has_come(file->get(), rest, name, stop); });
    };
  }
  const FileDescriptor input = path == standard_input ? open_pipe(path) : open_for_reading(path);
  return [=, filter = std::make_shared<Filter>(command, input, name)](std::span<char> buffer) {
    return fill_buffer(buffer, [&](std::span<char> rest) { return filter->read_some(rest, stop); });
  };
}

}  // namespace

bool is_pipe(const std::filesystem::path& path) { return path == standard_input || is_other(path); }

TextSource read_once(const std::filesystem::path& path, const std::string& command, const std::string& encoding,
                     const std::stop_token& stop) {
  const std::string name = name_of_pipe(path) + (command.empty() ? "" : " through --pipe-command");
  return {name, 0, [=] {
            const InputFile input(name, bytes_read_once(path, command, name, stop));
            return decoded(input.source(), encoding, StrayBytes::refused, name);
          }};
}

std::string peek_head(TextSource& source) {
  constexpr size_t block = 1 << 20;
  const ByteSource rest = source.open();
  std::string head;
  bool has_ended = false;
  while (!has_ended && head.size() <= LineReader::longest_line && std::ranges::count(head, '\n') < 2) {
    head.resize(head.size() + block);
    const size_t count = rest(std::span(head).last(block));
    head.resize(head.size() - block + count);
    has_ended = count < block;
  }
  source.open = [rest, again = TextSource::in_memory(source.name, head).open()] {
    return [=](std::span<char> buffer) {
      const size_t count = again(buffer);
      return count == buffer.size() ? count : count + rest(buffer.subspan(count));
    };
  };
  return has_ended ? head : head.substr(0, head.find_last_of("\r\n") + 1);
}

TextSource live_standard_input() {
  const std::string name = name_of_pipe(standard_input);
  return {name, 0,
          [name] { return [name](std::span<char> buffer) { return read_what_has_come(STDIN_FILENO, buffer, name); }; }};
}

}  // namespace paddle_dp::models
