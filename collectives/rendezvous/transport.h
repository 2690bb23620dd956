#pragma once

#include <chrono>
#include <memory>

#include "collectives/rendezvous/network.h"
#include "runtime/base/settings.h"

namespace grpc {
class Channel;
class Server;
class ServerBuilder;
class Status;
}  // namespace grpc

// How this project sets gRPC up, on both sides.
namespace paddle_dp::rendezvous {

/// gRPC's deadlines are on the system clock.
using Deadline = std::chrono::system_clock::time_point;
Deadline deadline_after(Seconds wait);

/// Lets this process hold a socket for each of thousands of ranks.
void prepare_for_many_connections();

/// A connection of its own that ignores proxies, and retries quickly while the server is not yet there. The host is
/// an address, as `resolve` gives it.
std::shared_ptr<grpc::Channel> open_channel(const Endpoint& server);

/// Whether a call has failed because no server has answered it.
bool is_absence(const grpc::Status& status);

/// Starts the services of `builder` at `where`, and puts the port there if it was 0. Throws if the port is taken.
std::unique_ptr<grpc::Server> start_server(grpc::ServerBuilder& builder, Endpoint& where);

}  // namespace paddle_dp::rendezvous
