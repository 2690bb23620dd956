#include "collectives/rendezvous/job.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <thread>

#include <grpcpp/grpcpp.h>

#include "collectives/rendezvous/local_notice.h"
#include "collectives/rendezvous/pmi.h"
#include "collectives/rendezvous/proof.h"
#include "collectives/rendezvous/rendezvous.grpc.pb.h"
#include "collectives/rendezvous/secret.h"
#include "collectives/rendezvous/server.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/status_page.h"

namespace paddle_dp::rendezvous {
namespace {

// How much longer than its timeout a call waits for the server to say who is missing.
constexpr Seconds verdict_grace{5};
constexpr Seconds longest_pause{0.3};
// After this much silence at a fixed address the name is looked up again, since it may have moved to another host.
constexpr Seconds patience_with_an_address{10};

// A port holds one server, so a second join while the first is alive shares it.
std::shared_ptr<Server> server_at_fixed_port(const Identity& identity) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<Server>> servers;
  const int port = Endpoint::parse(identity.address).port;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Server> server = servers[port].lock();
  if (!server) server = std::make_shared<Server>(identity.size, identity.token, Endpoint{any_address, port});
  servers[port] = server;
  return server;
}

}  // namespace

struct Job::Link {
  std::shared_ptr<Server> server;
  std::unique_ptr<wire::Rendezvous::Stub> stub;
  /// Where the server was found, and what it asks.
  std::string address;
  std::string challenge;

  /// Starts a server with a new token on a free port, and returns what the other ranks must be told.
  Invitation host(int size, bool on_one_host) {
    const std::string token = random_token();
    server = std::make_shared<Server>(size, token, Endpoint{on_one_host ? loopback_address : any_address, 0});
    return {Endpoint{on_one_host ? loopback_address : outside_address(), server->port()}.text(), token};
  }

  /// Connects anew, and fetches the server's challenge.
  grpc::Status connect(const Endpoint& where, Seconds timeout) {
    address = resolve(where.host);
    if (address.empty()) return {grpc::StatusCode::NOT_FOUND, fmt::format("the name '{}' is unknown here", where.host)};
    stub = wire::Rendezvous::NewStub(open_channel({address, where.port}));
    return ask("", challenge, timeout);
  }

  grpc::Status call(const Identity& identity, wire::Request& request, wire::Reply& reply, Seconds timeout) const {
    request.set_rank(identity.rank);
    request.set_timeout_seconds(timeout.count());
    Conversation conversation(identity.token, challenge);
    std::string sealed;
    grpc::Status status = ask(conversation.seal(request.SerializeAsString()), sealed, timeout + verdict_grace);
    if (!status.ok()) return status;
    const std::optional<std::string> answer = conversation.unseal(sealed);
    if (answer && reply.ParseFromString(*answer)) return grpc::Status::OK;
    return {grpc::StatusCode::ABORTED, "whoever listens there does not know this job's secret"};
  }

 private:
  grpc::Status ask(const std::string& question, std::string& answer, Seconds timeout) const {
    grpc::ClientContext context;
    context.set_deadline(deadline_after(timeout));
    wire::Envelope sent;
    wire::Envelope received;
    sent.set_content(question);
    grpc::Status status = stub->Ask(&context, sent, &received);
    answer = received.content();
    return status;
  }
};

namespace {

void require_answer(const grpc::Status& status, const Identity& identity) {
  if (status.ok()) return;
  own_status_page().blames_peer = true;
  require<Error>(status.error_code() != grpc::StatusCode::ABORTED, "rank {}: rendezvous at {}: {}", identity.rank,
                 identity.address, status.error_message());
  fail<Error>("rank {}: no answer from {}, which hosts the rendezvous at {}: {}", identity.rank,
              identity.discovery == Discovery::hosted ? "the launcher" : "rank 0", identity.address,
              status.error_message());
}

}  // namespace

Job::Job(Identity identity) : identity_(std::move(identity)), link_(std::make_unique<Link>()) {
  if (identity_.host_id.empty()) identity_.host_id = this_host_id();
  if (identity_.host_name.empty()) identity_.host_name = this_host_name();
}

Job::~Job() = default;

std::shared_ptr<Job> Job::join(Identity identity, const Relay& mpi, Seconds timeout) {
  std::shared_ptr<Job> job(new Job(std::move(identity)));
  Identity& self = job->identity_;
  Link& link = *job->link_;
  std::optional<LocalNotice> notice;
  if (self.discovery == Discovery::fixed_address) {
    // One secret serves all of a user's jobs, so the name keeps them apart.
    const std::string secret = self.token.empty() ? home_secret(current_environment()) : self.token;
    self.token = keyed_hash(secret, {"job", self.job_name});
    if (self.rank == 0) link.server = server_at_fixed_port(self);
  } else if (self.discovery == Discovery::this_host && self.rank == 0) {
    job->accept(link.host(self.size, /*on_one_host=*/true));
    const auto text = [&self] { return self.address + ' ' + self.token; };
    notice.emplace(LocalNotice::name_part(self.job_name), text, self.size - 1);
  } else if (self.discovery == Discovery::this_host) {
    const auto words =
        split_list(LocalNotice::read(LocalNotice::name_part(self.job_name), deadline_after(timeout)), " ");
    require<Error>(words.size() == 2, "rank {}: rank 0 of {} did not join within {:.3g} s", self.rank, self.size,
                   timeout.count());
    job->accept({words[0], words[1]});
  } else if (self.discovery != Discovery::hosted) {
    const Relay relay = self.discovery == Discovery::pmi ? pmi_relay(self, timeout) : mpi;
    require<Error>(relay != nullptr, "rank {}: ranks on several hosts need MPI to find each other", self.rank);
    job->accept(pass_invitation(self.rank == 0 ? link.host(self.size, self.is_on_one_host) : Invitation{}, relay));
  }
  job->meet(timeout);
  return job;
}

void Job::accept(const Invitation& invitation) {
  identity_.address = invitation.address;
  identity_.token = invitation.token;
}

void Job::meet(Seconds timeout) {
  const Endpoint server = Endpoint::parse(identity_.address);
  const std::string chosen = chosen_address();
  wire::Request request;
  wire::Join& join = *request.mutable_join();
  join.set_size(size());
  join.set_host_id(identity_.host_id);
  join.set_host_name(identity_.host_name);

  // At a fixed address, rank 0's server may not be there yet, or may still be that of the previous join. Any other is
  // known to be there, but gRPC 1.51 now and then takes a stray errno for a failed connect. A name may resolve late,
  // or only now and then while name servers still remember that it was unknown.
  const bool is_fixed = identity_.discovery == Discovery::fixed_address;
  std::string own;
  wire::Reply reply;
  grpc::Status status;
  bool has_told_of_name = false;
  const Deadline deadline = deadline_after(timeout);
  for (Seconds pause{0.005}, left = timeout; left.count() > 0; pause = std::min(2 * pause, longest_pause)) {
    status = link_->connect(server, is_fixed ? patience_with_an_address : left + verdict_grace);
    own = chosen.empty() && status.ok() ? address_towards(link_->address) : chosen;
    join.set_address(is_loopback(own) ? "" : own);
    if (status.ok()) status = link_->call(identity_, request, reply, left);
    const bool is_unknown = status.error_code() == grpc::StatusCode::NOT_FOUND;
    if (!is_unknown && !(is_absence(status) && (is_fixed || pause < longest_pause))) break;
    if (is_unknown && !std::exchange(has_told_of_name, true)) {
      log_warning("{}; trying for up to {:.3g} s", status.error_message(), timeout.count());
    }
    std::this_thread::sleep_for(pause);
    left = deadline - std::chrono::system_clock::now();
  }
  require_answer(status, identity_);

  const wire::Meeting& meeting = reply.meeting();
  roster_ = unpack(meeting);
  session_ = meeting.session();
  // A master's name often stands for loopback on the master itself, where the route to another host tells more.
  const bool use_other_route = chosen.empty() && is_loopback(own) && !meeting.outside_address().empty();
  bind_address_ = use_other_route ? address_towards(meeting.outside_address()) : own;
  if (host_count() == 1) bind_address_ = loopback_address;
  log_verbose(1, "joined as rank {} of {} on {} hosts through {}; engines bind {}", rank(), size(), host_count(),
              identity_.address, bind_address_);
}

int Job::local_rank() const {
  const auto first = roster_.host_of_rank.begin();
  return static_cast<int>(std::count(first, first + rank(), host_of(rank())));
}

int Job::local_size() const { return static_cast<int>(std::ranges::count(roster_.host_of_rank, host_of(rank()))); }

std::string Job::bind_interface() const { return interface_with(bind_address_); }

std::vector<std::string> Job::exchange(const std::string& key, const std::string* value, std::span<const int> ranks,
                                       Seconds timeout) const {
  wire::Request request;
  wire::Exchange& exchange = *request.mutable_exchange();
  exchange.set_session(session_);
  exchange.set_key(key);
  if (value != nullptr) exchange.set_value(*value);
  exchange.mutable_ranks()->Add(ranks.begin(), ranks.end());
  wire::Reply reply;
  require_answer(link_->call(identity_, request, reply, timeout), identity_);
  return {reply.values().begin(), reply.values().end()};
}

void Job::put(const std::string& key, const std::string& value) const {
  exchange(key, &value, {}, settings().join_timeout);
}

std::string Job::get(const std::string& key, int owner, Seconds timeout) const {
  return exchange(key, nullptr, {&owner, 1}, timeout).at(0);
}

std::vector<std::string> Job::all_gather(const std::string& key, const std::string& value, std::span<const int> ranks,
                                         Seconds timeout) const {
  return exchange(key, &value, ranks, timeout);
}

}  // namespace paddle_dp::rendezvous
