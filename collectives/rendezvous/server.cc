#include "collectives/rendezvous/server.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "collectives/rendezvous/board.h"
#include "collectives/rendezvous/proof.h"
#include "collectives/rendezvous/rendezvous.grpc.pb.h"
#include "collectives/rendezvous/secret.h"
#include "runtime/base/log.h"

namespace paddle_dp::rendezvous {

class Server::Loop {
 public:
  Loop(int size, std::string token, Endpoint where) : gate_(std::move(token)), board_(size), where_(std::move(where)) {
    if (size > 256) prepare_for_many_connections();
    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = start_server(builder, where_);
    await_call();
    thread_ = std::thread([this] { serve(); });
  }

  ~Loop() {
    {
      std::unique_lock lock(mutex_);
      closing_ = true;
      for (Caller* caller : board_.close()) {
        static_cast<Call*>(caller)->finish({}, {grpc::StatusCode::UNAVAILABLE, "it has closed"});
      }
      all_delivered_.wait_for(lock, Seconds(2), [&] { return undelivered_ == 0; });
    }
    // With no grace, since gRPC would spend all of it waiting for idle clients to hang up.
    server_->Shutdown(deadline_after(Seconds(0)));
    queue_->Shutdown();
    thread_.join();
  }

  int port() const { return where_.port; }
  int64_t traffic() const { return traffic_; }

  void rank_ended(int rank) {
    const std::lock_guard lock(mutex_);
    board_.rank_ended(rank);
  }

 private:
  // The queue owns it, and hands it out twice: when its request has come, and when its answer has gone.
  struct Call final : Caller {
    explicit Call(Loop& owner) : loop(owner) {}
    const wire::Request& request() const override { return opened; }
    void answer(const wire::Reply& reply) override {
      if (conversation) finish(conversation->seal(reply.SerializeAsString()), grpc::Status::OK);
    }
    void refuse(const std::string& reason) override { finish({}, {grpc::StatusCode::ABORTED, reason}); }

    void finish(const std::string& content, const grpc::Status& status) {
      answered = true;
      ++loop.undelivered_;
      wire::Envelope reply;
      reply.set_content(content);
      loop.traffic_ += static_cast<int64_t>(received.ByteSizeLong() + reply.ByteSizeLong());
      writer.Finish(reply, status, this);
    }

    Loop& loop;
    grpc::ServerContext context;
    wire::Envelope received;
    // These two are set before the board gets the call.
    wire::Request opened;
    std::optional<Conversation> conversation;
    grpc::ServerAsyncResponseWriter<wire::Envelope> writer{&context};
    bool answered = false;
  };

  void await_call() {
    auto* call = new Call(*this);
    service_.RequestAsk(&call->context, &call->received, &call->writer, queue_.get(), queue_.get(), call);
  }

  void serve() {
    for (Deadline wake = Deadline::max();;) {
      void* tag = nullptr;
      bool ok = false;
      const auto event = queue_->AsyncNext(&tag, &ok, wake);
      if (event == grpc::CompletionQueue::SHUTDOWN) return;
      const std::lock_guard lock(mutex_);
      if (event == grpc::CompletionQueue::GOT_EVENT) handle(std::unique_ptr<Call>(static_cast<Call*>(tag)), ok);
      wake = board_.expire(std::chrono::system_clock::now());
    }
  }

  void handle(std::unique_ptr<Call> call, bool ok) {
    if (call->answered) {
      if (--undelivered_ == 0) all_delivered_.notify_all();
    } else if (!closing_) {
      await_call();
      if (!ok) return;
      call->received.content().empty() ? challenge(*call.release()) : examine(*call.release());
    }
  }

  void challenge(Call& call) {
    if (checks_user_ && owner_of_peer(call.context.peer(), where_.port) == Owner::another_user) {
      return call.refuse("the job there belongs to another user");
    }
    call.finish(gate_.challenge(), grpc::Status::OK);
  }

  // Only a request that proves the token reaches the board.
  void examine(Call& call) {
    const std::string& sealed = call.received.content();
    if (!gate_.is_addressed_by(sealed)) return call.finish({}, {grpc::StatusCode::UNAVAILABLE, "it has been replaced"});
    std::optional<Gate::Entry> entry = gate_.admit(sealed);
    if (entry && call.opened.ParseFromString(entry->message)) {
      call.conversation = std::move(entry->conversation);
      return board_.receive(call);
    }
    if (!std::exchange(has_warned_, true)) {
      log_warning("refused {}, whose secret or job differs; if it belongs to this job, {}", call.context.peer(),
                  secret_advice);
    }
    call.refuse(fmt::format("it belongs to another job, or the secret differs: {}", secret_advice));
  }

  std::mutex mutex_;
  std::condition_variable all_delivered_;
  Gate gate_;
  Board board_;              // Guarded by mutex_.
  bool has_warned_ = false;  // Guarded by mutex_.
  int undelivered_ = 0;      // Guarded by mutex_.
  bool closing_ = false;     // Guarded by mutex_.
  std::atomic<int64_t> traffic_ = 0;
  Endpoint where_;
  // Ranks that know a fixed port were told no random token, and the user may have chosen one that others can guess.
  const bool checks_user_ = where_.port != 0;
  wire::Rendezvous::AsyncService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread thread_;
};

Server::Server(int size, std::string token, Endpoint where)
    : loop_(std::make_unique<Loop>(size, std::move(token), std::move(where))) {}

Server::~Server() = default;

int Server::port() const { return loop_->port(); }

std::string Server::address() const { return Endpoint{loopback_address, port()}.text(); }

void Server::rank_ended(int rank) { loop_->rank_ended(rank); }

int64_t Server::traffic() const { return loop_->traffic(); }

}  // namespace paddle_dp::rendezvous
