#include "launcher/supervisor/uplink.h"

#include <sys/eventfd.h>

#include <algorithm>

#include <grpcpp/grpcpp.h>

#include "collectives/rendezvous/transport.h"
#include "launcher/control.grpc.pb.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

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
  RemoteLine(const Endpoint& master, wire::Member member)
      : master_(master), member_(std::move(member)), stub_(wire::Control::NewStub(rendezvous::open_channel(master))) {
    context_.set_wait_for_ready(true);
  }

  std::optional<wire::Orders> exchange(const wire::Report& report) override {
    wire::Report sent = report;
    if (!stream_) {
      stream_ = stub_->Serve(&context_);
      const Seconds waited = Clock::now() - start_;
      *sent.mutable_member() = member_;
      sent.mutable_member()->set_join_timeout_seconds(member_.join_timeout_seconds() - waited.count());
    }
    if (wire::Orders orders; stream_->Write(sent) && stream_->Read(&orders)) return orders;
    const grpc::Status status = stream_->Finish();
    require<Error>(status.error_code() != grpc::StatusCode::PERMISSION_DENIED, "{}", status.error_message());
    return std::nullopt;
  }

  void hang_up() override { context_.TryCancel(); }

  std::string job_status() const override {
    grpc::ClientContext context;
    context.set_deadline(rendezvous::deadline_after(Seconds(3)));
    if (wire::JobStatus status; stub_->Describe(&context, member_, &status).ok()) return status.text();
    return fmt::format("job '{}': its master, {}, does not answer\n", member_.job_id(), master_.text());
  }

 private:
  const Endpoint master_;
  const wire::Member member_;
  Clock::time_point start_ = Clock::now();
  std::unique_ptr<wire::Control::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<wire::Report, wire::Orders>> stream_;
};

}  // namespace

std::unique_ptr<Line> direct_line(Coordinator& coordinator, const wire::Member& member) {
  return std::make_unique<DirectLine>(coordinator, member);
}

std::unique_ptr<Line> remote_line(const Endpoint& master, wire::Member member) {
  return std::make_unique<RemoteLine>(master, std::move(member));
}

Uplink::Uplink(std::unique_ptr<Line> line, int launchers)
    : line_(std::move(line)),
      // At most 2,000 reports a second reach the coordinator.
      period_(std::max(0.05, launchers / 2000.0)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this] { talk(); }) {}

Uplink::~Uplink() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  line_->hang_up();
  thread_.join();
}

void Uplink::send(const wire::Report& news) {
  const std::lock_guard lock(mutex_);
  if (news.attempt() > report_.attempt()) report_.set_idle(false);
  if (!news.states().empty()) report_.clear_states();
  report_.MergeFrom(news);
  has_news_ = true;
  changed_.notify_one();
}

Uplink::Inbox Uplink::take() {
  const std::lock_guard lock(mutex_);
  eventfd_t count = 0;
  eventfd_read(wake_.get(), &count);
  Inbox inbox = inbox_;
  inbox_.orders.clear();
  return inbox;
}

void Uplink::talk() {
  std::unique_lock lock(mutex_);
  for (bool over = false; !over;) {
    changed_.wait_for(lock, period_, [&] { return has_news_ || closing_; });
    if (closing_) return;
    const wire::Report report = report_;
    report_.clear_ends();
    report_.clear_signals();
    report_.clear_states();
    has_news_ = false;

    lock.unlock();
    std::optional<wire::Orders> orders;
    std::string refusal;
    try {
      orders = line_->exchange(report);
    } catch (const Error& error) {
      refusal = error.what();
    }
    lock.lock();

    over = !orders || orders->has_verdict();
    inbox_.broken = !orders;
    inbox_.refusal = refusal;
    if (orders) inbox_.last_heard = Clock::now();
    if (orders) inbox_.master_name = orders->master_name();
    if (orders && !over && !orders->has_placement() && orders->signals().empty()) continue;
    if (orders) inbox_.orders.push_back(*orders);
    eventfd_write(wake_.get(), 1);
  }
}

}  // namespace paddle_dp::launcher
