#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <paddle_dp/error.h>

// What the library needs from Gloo or MPI: moving bytes between ranks on two hosts. Their own collectives would
// round 16-bit sums at each hop, add in an order that changes with the size, and count in 32 bits.
namespace paddle_dp {

struct Transfer {
  int host = 0;
  std::byte* data = nullptr;
  int64_t bytes = 0;
};

/// The engine has lost its connection to `host`.
class LinkError : public Error {
 public:
  LinkError(int host, const std::string& message) : Error(message), host(host) {}
  int host;
};

/// Told how an exchange goes.
class LinkObserver {
 public:
  virtual ~LinkObserver() = default;
  virtual void on_progress() = 0;
  /// May throw, to end the exchange.
  virtual void on_waiting_for(int host) = 0;
};

/// One rank's connections, in one group, to its counterparts on the other hosts. It is not used again after it has
/// thrown.
class Links {
 public:
  virtual ~Links() = default;

  /// What `host` must know to reach this one.
  virtual std::string address_for(int host) const = 0;
  /// Collective. `addresses[h]` is what host `h` has given for this one.
  virtual void connect(const std::vector<std::string>& addresses) = 0;

  /// Carries out all transfers, in any order. Between two hosts, sends and receives match in order and in size; empty
  /// ones are ignored. No buffer is touched after it has returned or thrown.
  virtual void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives,
                        LinkObserver& observer) = 0;
  /// Called by another thread several times a second. An `exchange` that is blocked then calls `on_waiting_for`.
  virtual void wake() {}
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string name() const = 0;
  /// Whether a thread of the library's own may use it.
  virtual bool serves_any_thread() const { return true; }
  virtual std::unique_ptr<Links> make_links(int host, int host_count) = 0;
};

/// MPI also knows the job, and can carry the rendezvous's address.
class MpiEngine : public Engine {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Collective.
  virtual bool is_on_one_host() const = 0;
  /// Collective: rank 0's `text`.
  virtual std::string broadcast(std::string text) const = 0;
  /// Collective: what rank 0's `answer` gives for this rank's `question`. Questions have one length, and answers too.
  virtual std::string ask_first(const std::string& question,
                                const std::function<std::string(const std::string&)>& answer) const = 0;
};

/// These load the engines' modules.
std::shared_ptr<Engine> open_gloo(const std::string& bind_address);
/// Collective. With no `communicator`, it takes `MPI_COMM_WORLD` and initialises MPI unless the program has;
/// MPI then keeps to `interface`, if there is one.
std::shared_ptr<MpiEngine> open_mpi(std::optional<int> communicator, const std::string& interface);

extern "C" {
Engine* paddle_dp_new_gloo_engine(const char* bind_address);
MpiEngine* paddle_dp_new_mpi_engine(const int* communicator, const char* interface);
}

}  // namespace paddle_dp
