#include "launcher/supervisor/control_server.h"

#include <atomic>

#include <grpcpp/grpcpp.h>

#include "collectives/rendezvous/proof.h"
#include "collectives/rendezvous/secret.h"
#include "launcher/control.grpc.pb.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp::launcher {

using rendezvous::Gate;
using rendezvous::Owner;

class ControlServer::Service final : public wire::Control::Service {
 public:
  Service(Coordinator& coordinator, int port) : coordinator_(coordinator), gate_(coordinator.secret()), port_(port) {}

  grpc::Status Challenge(grpc::ServerContext* context, const wire::Sealed* /*nothing*/, wire::Sealed* reply) override {
    // Nobody gets further without the challenge.
    if (!may_call(context->peer())) {
      return {grpc::StatusCode::PERMISSION_DENIED, "its job belongs to another user"};
    }
    reply->set_content(gate_.challenge());
    return grpc::Status::OK;
  }

  grpc::Status Serve(grpc::ServerContext* context,
                     grpc::ServerReaderWriter<wire::Sealed, wire::Sealed>* stream) override try {
    wire::Sealed sealed;
    if (!stream->Read(&sealed)) return grpc::Status::OK;
    wire::Report report;
    rendezvous::Conversation conversation = let_in(*context, sealed, report);
    const int id = coordinator_.admit(report.member());
    for (;;) {
      sealed.set_content(conversation.seal(coordinator_.report(id, report).SerializeAsString()));
      if (!stream->Write(sealed) || !stream->Read(&sealed)) break;
      const std::optional<std::string> next = conversation.unseal(sealed.content());
      if (!next || !report.ParseFromString(*next)) break;
    }
    coordinator_.disconnect(id);
    return grpc::Status::OK;
  } catch (const Error& refusal) {
    return {grpc::StatusCode::PERMISSION_DENIED, refusal.what()};
  }

  grpc::Status Describe(grpc::ServerContext* context, const wire::Sealed* question, wire::Sealed* reply) override try {
    wire::Member member;
    rendezvous::Conversation conversation = let_in(*context, *question, member);
    coordinator_.require_same_job(member);
    reply->set_content(conversation.seal(coordinator_.status()));
    return grpc::Status::OK;
  } catch (const Error& refusal) {
    return {grpc::StatusCode::PERMISSION_DENIED, refusal.what()};
  }

 private:
  // A free port is only ever used with a random secret. Without any secret, the caller's user is the only proof.
  bool may_call(const std::string& peer) const {
    if (port_ == 0 && !coordinator_.secret().empty()) return true;
    const Owner owner = rendezvous::owner_of_peer(peer, port_);
    return coordinator_.secret().empty() ? owner == Owner::this_user : owner != Owner::another_user;
  }

  // Reads a caller's first message into `message`. Throws `Error` unless it proves the secret.
  rendezvous::Conversation let_in(const grpc::ServerContext& context, const wire::Sealed& sealed,
                                  google::protobuf::MessageLite& message) {
    std::optional<Gate::Entry> entry = gate_.admit(sealed.content());
    if (entry && message.ParseFromString(entry->message)) return std::move(entry->conversation);
    // Where homes are not shared, this is the only sign on the master of why nobody comes.
    if (!has_warned_.exchange(true)) {
      log_warning("refused {}, whose secret differs; if it belongs to this job, {}", context.peer(),
                  rendezvous::secret_advice);
    }
    fail<Error>("the secret differs: {}", rendezvous::secret_advice);
  }

  Coordinator& coordinator_;
  Gate gate_;
  const int port_;
  std::atomic<bool> has_warned_ = false;
};

ControlServer::ControlServer(Coordinator& coordinator, Endpoint where)
    : coordinator_(coordinator),
      where_(std::move(where)),
      service_(std::make_unique<Service>(coordinator, where_.port)) {
  grpc::ServerBuilder builder;
  builder.RegisterService(service_.get());
  server_ = rendezvous::start_server(builder, where_);
}

ControlServer::~ControlServer() {
  coordinator_.await_farewells();
  server_->Shutdown(rendezvous::deadline_after(Seconds(0)));
}

}  // namespace paddle_dp::launcher
