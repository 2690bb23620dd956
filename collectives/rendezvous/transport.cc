#include "collectives/rendezvous/transport.h"

#include <sys/resource.h>

#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>

#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {

Deadline deadline_after(Seconds wait) {
  return std::chrono::system_clock::now() + std::chrono::duration_cast<Deadline::duration>(wait);
}

void prepare_for_many_connections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Debian's Abseil keeps a graph of all mutexes for debugging, whose cost grows with the square of the connections.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

std::shared_ptr<grpc::Channel> open_channel(const Endpoint& server) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetMaxReceiveMessageSize(-1);
  const char* scheme = SocketAddress::of(server).family() == AF_INET6 ? "ipv6:" : "ipv4:";
  return grpc::CreateCustomChannel(scheme + server.text(), grpc::InsecureChannelCredentials(), arguments);
}

bool is_absence(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  return code == grpc::UNAVAILABLE || code == grpc::CANCELLED || code == grpc::DEADLINE_EXCEEDED;
}

std::unique_ptr<grpc::Server> start_server(grpc::ServerBuilder& builder, Endpoint& where) {
  const std::string wanted = where.text();
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddListeningPort(wanted, grpc::InsecureServerCredentials(), &where.port);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  require<Error>(server != nullptr, "cannot listen on {} on {}: is another job using that port?", wanted,
                 this_host_name());
  return server;
}

}  // namespace paddle_dp::rendezvous
