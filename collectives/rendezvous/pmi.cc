// PMI-1 is a line of "name=value" words for each request, and one for each response. The first word is the command.
#include "collectives/rendezvous/pmi.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <mutex>

#include "collectives/rendezvous/transport.h"
#include "runtime/base/check.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::rendezvous {
namespace {

// This process's connection to the launcher. It cannot be opened twice, so it lasts until the process ends.
class PmiClient {
 public:
  PmiClient(int socket, Seconds timeout) : socket_(fcntl(socket, F_DUPFD_CLOEXEC, 0)), timeout_(timeout) {
    struct stat file {};
    require<Error>(fstat(socket_.get(), &file) == 0 && S_ISSOCK(file.st_mode),
                   "PMI_FD is {}, but a wrapper has closed that connection to mpiexec: keep it open, or set "
                   "MASTER_ADDR and MASTER_PORT",
                   socket);
    ask("cmd=init pmi_version=1 pmi_subversion=1");
    store_ = ask("cmd=get_my_kvsname", "kvsname");
  }

  // mpiexec kills all ranks when one leaves without this, though they may still be saving, or reporting an error.
  // That is right only when they have not met.
  ~PmiClient() {
    if (getpid() != owner_ || !has_met_ || !send_line("cmd=finalize")) return;
    pollfd acknowledgement{.fd = socket_.get(), .events = POLLIN};
    poll(&acknowledgement, 1, 1000);
  }

  std::string relay(const Identity& self, const std::string& question,
                    const std::function<std::string(const std::string&)>& answer) {
    const std::lock_guard lock(mutex_);
    ++round_;
    put("question", self.rank, question);
    ask("cmd=barrier_in");
    for (int rank = 0; self.rank == 0 && rank < self.size; ++rank) put("answer", rank, answer(get("question", rank)));
    ask("cmd=barrier_in");
    has_met_ = true;
    return get("answer", self.rank);
  }

 private:
  std::string entry(std::string_view name, int rank) const {
    return fmt::format("kvsname={} key=paddle-dp-{}-{}-{}", store_, round_, name, rank);
  }
  void put(std::string_view name, int rank, const std::string& value) const {
    ask(fmt::format("cmd=put {} value={}", entry(name, rank), value));
  }
  std::string get(std::string_view name, int rank) const { return ask("cmd=get " + entry(name, rank), "value"); }

  // Returns the value of the response's word `wanted`.
  std::string ask(const std::string& request, const std::string& wanted = "cmd") const {
    require<Error>(send_line(request), "{}", gone);
    const std::string response = receive_line();
    std::string value;
    for (const std::string& word : split_list(response, " ")) {
      require<Error>(!word.starts_with("rc=") || word == "rc=0", "mpiexec refuses a request: {}", response);
      if (word.starts_with(wanted + '=')) value = word.substr(wanted.size() + 1);
    }
    return value;
  }

  bool send_line(const std::string& text) const {
    const std::string line = text + '\n';
    return TEMP_FAILURE_RETRY(send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL)) == std::ssize(line);
  }

  std::string receive_line() const {
    const Deadline deadline = deadline_after(timeout_);
    for (std::string line;;) {
      for (pollfd readable{.fd = socket_.get(), .events = POLLIN}; poll(&readable, 1, 100) <= 0;) {
        require<Error>(std::chrono::system_clock::now() < deadline,
                       "the other ranks that mpiexec started did not join within {:.3g} s", timeout_.count());
      }
      char next = 0;
      require<Error>(recv(socket_.get(), &next, 1, 0) == 1, "{}", gone);
      if (next == '\n') return line;
      line += next;
    }
  }

  static constexpr const char* gone =
      "mpiexec has closed its connection. It serves only the first program that joins; for several in a row, set "
      "MASTER_ADDR and MASTER_PORT";

  const FileDescriptor socket_;
  const Seconds timeout_;
  const pid_t owner_ = getpid();
  std::string store_;
  std::mutex mutex_;
  int round_ = 0;         // Guarded by mutex_.
  bool has_met_ = false;  // Guarded by mutex_.
};

}  // namespace

Relay pmi_relay(const Identity& identity, Seconds timeout) {
  static PmiClient client(identity.pmi_socket, timeout);
  return
      [identity](const std::string& question, const auto& answer) { return client.relay(identity, question, answer); };
}

}  // namespace paddle_dp::rendezvous
