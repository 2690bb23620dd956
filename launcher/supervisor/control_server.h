#pragma once

#include <memory>

#include "collectives/rendezvous/transport.h"
#include "launcher/supervisor/coordinator.h"

namespace paddle_dp::launcher {

/// Lets the other launchers reach a coordinator, once they have proved that they know its secret.
class ControlServer {
 public:
  /// Port 0 stands for a free one. Throws if the port is taken.
  ControlServer(Coordinator& coordinator, Endpoint where);
  /// Waits a moment until the launchers have the verdict.
  ~ControlServer();

  int port() const { return where_.port; }

 private:
  class Service;

  Coordinator& coordinator_;
  Endpoint where_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace paddle_dp::launcher
