#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "collectives/rendezvous/network.h"

namespace paddle_dp::rendezvous {

/// The meeting place of one job of `size` ranks, served by one thread however many wait. Thread-safe.
class Server {
 public:
  /// Admits only callers that prove that they know `token`. Port 0 stands for a free one.
  Server(int size, std::string token, Endpoint where = {loopback_address, 0});
  /// Delivers the answers that are under way, and refuses those who still wait.
  ~Server();

  int port() const;
  /// `127.0.0.1:port`, which reaches it from this host.
  std::string address() const;

  /// Fails, now and later, whoever waits for something that `rank` has not sent.
  void rank_ended(int rank);

  /// The bytes of all requests and replies so far.
  int64_t traffic() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace paddle_dp::rendezvous
