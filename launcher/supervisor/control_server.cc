#include "launcher/supervisor/control_server.h"

#include <grpcpp/grpcpp.h>

#include "launcher/control.grpc.pb.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {

class ControlServer::Service final : public wire::Control::Service {
 public:
  explicit Service(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status Serve(grpc::ServerContext* context,
                     grpc::ServerReaderWriter<wire::Orders, wire::Report>* stream) override {
    wire::Report report;
    if (!stream->Read(&report)) return grpc::Status::OK;
    int id = 0;
    try {
      require_own_user(*context);
      id = coordinator_.admit(report.member());
    } catch (const Error& refusal) {
      return {grpc::StatusCode::PERMISSION_DENIED, refusal.what()};
    }
    while (stream->Write(coordinator_.report(id, report)) && stream->Read(&report)) continue;
    coordinator_.disconnect(id);
    return grpc::Status::OK;
  }

  grpc::Status Describe(grpc::ServerContext* context, const wire::Member* member, wire::JobStatus* status) override
      try {
    require_own_user(*context);
    coordinator_.require_credentials(*member);
    status->set_text(coordinator_.status());
    return grpc::Status::OK;
  } catch (const Error& refusal) {
    return {grpc::StatusCode::PERMISSION_DENIED, refusal.what()};
  }

 private:
  static void require_own_user(const grpc::ServerContext& context) {
    require<Error>(!rendezvous::is_another_users(context.peer()), "its job belongs to another user");
  }

  Coordinator& coordinator_;
};

ControlServer::ControlServer(Coordinator& coordinator, Endpoint where)
    : coordinator_(coordinator), where_(std::move(where)), service_(std::make_unique<Service>(coordinator)) {
  grpc::ServerBuilder builder;
  builder.RegisterService(service_.get());
  server_ = rendezvous::start_server(builder, where_);
}

ControlServer::~ControlServer() {
  coordinator_.await_farewells();
  server_->Shutdown(rendezvous::deadline_after(Seconds(0)));
}

}  // namespace paddle_dp::launcher
