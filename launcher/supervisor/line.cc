#include "launcher/supervisor/line.h"

#include <atomic>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "collectives/rendezvous/proof.h"
#include "collectives/rendezvous/transport.h"
#include "launcher/control.grpc.pb.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

using rendezvous::Conversation;

class DirectLine final : public Line {
 public:
  DirectLine(Coordinator& coordinator, const wire::Member& member)
      : coordinator_(coordinator), id_(coordinator.admit(member)) {}
  ~DirectLine() override { coordinator_.disconnect(id_); }

  std::optional<wire::Orders> exchange(const wire::Report& report) override { return coordinator_.report(id_, report); }
  void hang_up() override {}
  std::string job_status() const override { return coordinator_.status(); }

 private:
  Coordinator& coordinator_;
  int id_;
};

class RemoteLine final : public Line {
 public:
  RemoteLine(Endpoint master, wire::Member member, std::string secret)
      : master_(std::move(master)), member_(std::move(member)), secret_(std::move(secret)) {}

  std::optional<wire::Orders> exchange(const wire::Report& report) override {
    wire::Report sent = report;
    if (!stream_) {
      if (!await_master()) return std::nullopt;
      conversation_ = std::make_unique<Conversation>(secret_, challenge_);
      stream_ = stub_->Serve(&context_);
      const Seconds waited = Clock::now() - start_;
      *sent.mutable_member() = member_;
      sent.mutable_member()->set_join_timeout_seconds(member_.join_timeout_seconds() - waited.count());
    }
    wire::Sealed sealed;
    sealed.set_content(conversation_->seal(sent.SerializeAsString()));
    if (stream_->Write(sealed) && stream_->Read(&sealed)) {
      const std::optional<std::string> answer = conversation_->unseal(sealed.content());
      wire::Orders orders;
      require<Error>(answer && orders.ParseFromString(*answer),
                     "whoever listens there does not know this job's secret");
      return orders;
    }
    const grpc::Status status = stream_->Finish();
    require<Error>(status.error_code() != grpc::StatusCode::PERMISSION_DENIED, "{}", status.error_message());
    return std::nullopt;
  }

  void hang_up() override {
    const std::lock_guard lock(mutex_);
    has_hung_up_ = true;
    if (search_) search_->TryCancel();
    context_.TryCancel();
  }

  std::string job_status() const override {
    if (has_found_master_) {
      Conversation conversation(secret_, challenge_);
      grpc::ClientContext context;
      context.set_deadline(rendezvous::deadline_after(Seconds(3)));
      wire::Sealed question;
      wire::Sealed answer;
      question.set_content(conversation.seal(member_.SerializeAsString()));
      stub_->Describe(&context, question, &answer);
      if (std::optional<std::string> status = conversation.unseal(answer.content())) return *status;
    }
    return fmt::format("job '{}': its master, {}, does not answer\n", member_.job_id(), master_.text());
  }

 private:
  // Fetches the coordinator's challenge, or returns false after `hang_up`. The name is looked up again every few
  // seconds, since a pod that is started again keeps its name and changes its address.
  bool await_master() {
    while (start_search()) {
      const std::string address = rendezvous::resolve(master_.host);
      if (!address.empty() && fetch_challenge({address, master_.port})) return has_found_master_ = true;
      std::this_thread::sleep_for(Seconds(0.1));
    }
    return false;
  }

  bool start_search() {
    const std::lock_guard lock(mutex_);
    search_ = std::make_unique<grpc::ClientContext>();
    search_->set_wait_for_ready(true);
    return !has_hung_up_;
  }

  bool fetch_challenge(const Endpoint& where) {
    stub_ = wire::Control::NewStub(rendezvous::open_channel(where));
    search_->set_deadline(rendezvous::deadline_after(Seconds(5)));
    wire::Sealed challenge;
    const grpc::Status status = stub_->Challenge(search_.get(), {}, &challenge);
    if (rendezvous::is_absence(status)) return false;
    require<Error>(status.error_code() != grpc::StatusCode::UNIMPLEMENTED, "it is no launcher of this version");
    require<Error>(status.ok(), "{}", status.error_message());
    // Without a secret, nothing else tells the coordinator from a process that has taken its port.
    require<Error>(!secret_.empty() || rendezvous::owner_of_peer(search_->peer()) == rendezvous::Owner::this_user,
                   "its job belongs to another user");
    challenge_ = challenge.content();
    return true;
  }

  const Endpoint master_;
  const wire::Member member_;
  const std::string secret_;
  Clock::time_point start_ = Clock::now();

  std::mutex mutex_;  // Guards these two, though the thread that replaces `search_` may use it without.
  std::unique_ptr<grpc::ClientContext> search_;
  bool has_hung_up_ = false;

  /// Once this is set, the next two no longer change.
  std::atomic<bool> has_found_master_ = false;
  std::unique_ptr<wire::Control::Stub> stub_;
  std::string challenge_;

  std::unique_ptr<Conversation> conversation_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<wire::Sealed, wire::Sealed>> stream_;
};

}  // namespace

std::unique_ptr<Line> direct_line(Coordinator& coordinator, const wire::Member& member) {
  return std::make_unique<DirectLine>(coordinator, member);
}

std::unique_ptr<Line> remote_line(const Endpoint& master, wire::Member member, std::string secret) {
  return std::make_unique<RemoteLine>(master, std::move(member), std::move(secret));
}

}  // namespace paddle_dp::launcher
