#include "collectives/hosts/admission.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "collectives/rendezvous/proof.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

using rendezvous::Conversation;
using rendezvous::Gate;

// All claims have one length, so rank 0 can collect one without ever blocking.
std::string claim_of(int host) { return fmt::format("{:08}", host); }

// A connection that has been sent a challenge of its own, and has yet to answer it.
struct Applicant {
  Applicant(FileDescriptor connection, const std::string& ticket) : socket(std::move(connection)), gate(ticket) {}

  FileDescriptor socket;
  Gate gate;
  std::string response;
};

// Reads what has arrived, and either leaves the applicant waiting, or moves it to `hosts`, or drops it.
void hear_applicant(Applicant& applicant, size_t response_length, std::vector<FileDescriptor>& hosts) {
  std::string rest(response_length - applicant.response.size(), '\0');
  const ssize_t count = recv(applicant.socket.get(), rest.data(), rest.size(), 0);
  if (count > 0) applicant.response.append(rest, 0, count);
  if (count > 0 && count < std::ssize(rest)) return;
  FileDescriptor socket = std::move(applicant.socket);
  std::optional<Gate::Entry> entry = applicant.gate.admit(applicant.response);
  const int host = entry ? std::atoi(entry->message.c_str()) : 0;
  if (!entry || host < 1 || host >= std::ssize(hosts) || hosts[host]) {
    return log_warning("refused a connection that does not belong to this job");
  }
  send_message(socket, entry->conversation.seal(""));
  hosts[host] = std::move(socket);
}

// Rank 0's random number in the ticket is the challenge, so this is of no use in another group, or on another link.
std::string link_proof(const std::string& ticket, int sender, int receiver) {
  return rendezvous::keyed_hash(ticket, {"link", claim_of(sender), claim_of(receiver)});
}

class UntilDeadline final : public LinkObserver {
 public:
  UntilDeadline(Clock::time_point deadline, const char* complaint) : deadline_(deadline), complaint_(complaint) {}
  void on_progress() override {}
  void on_waiting_for(int host) override {
    if (Clock::now() >= deadline_) throw LinkError(host, complaint_);
  }

 private:
  Clock::time_point deadline_;
  const char* complaint_;
};

// Sends each other host its element of `sent`, and fills its element of `received`, which has the right length.
void exchange_texts(Links& links, int host, std::vector<std::string> sent, std::vector<std::string>& received,
                    UntilDeadline observer) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < std::ssize(sent); ++peer) {
    if (peer == host) continue;
    sends.push_back({peer, reinterpret_cast<std::byte*>(sent[peer].data()), std::ssize(sent[peer])});
    receives.push_back({peer, reinterpret_cast<std::byte*>(received[peer].data()), std::ssize(received[peer])});
  }
  links.exchange(sends, receives, observer);
}

}  // namespace

bool introduce_host(const FileDescriptor& socket, const std::string& ticket, int host, Clock::time_point deadline) {
  const std::optional<std::string> challenge = receive_message(socket, deadline);
  if (!challenge) return false;
  Conversation conversation(ticket, *challenge);
  const std::string response = conversation.seal(claim_of(host));
  if (TEMP_FAILURE_RETRY(::send(socket.get(), response.data(), response.size(), MSG_NOSIGNAL)) < 0) return false;
  const std::optional<std::string> welcome = receive_message(socket, deadline);
  if (!welcome) return false;
  const bool is_proved = conversation.unseal(*welcome).has_value();
  errno = EACCES;
  return is_proved;
}

std::vector<FileDescriptor> admit_hosts(const FileDescriptor& listener, int count, const std::string& ticket,
                                        Clock::time_point deadline) {
  // Silent strangers must not use up this process's descriptors, so the oldest applicants make room.
  const size_t most_applicants = count + 256;
  const size_t response_length = Conversation(ticket, Gate(ticket).challenge()).seal(claim_of(0)).size();
  std::vector<FileDescriptor> hosts(count);
  std::list<Applicant> applicants;
  const auto is_absent = [](const FileDescriptor& socket) { return !socket; };
  while (std::any_of(hosts.begin() + 1, hosts.end(), is_absent) && Clock::now() < deadline) {
    std::vector<pollfd> sockets{{.fd = listener.get(), .events = POLLIN}};
    for (const Applicant& applicant : applicants) sockets.push_back({.fd = applicant.socket.get(), .events = POLLIN});
    if (poll(sockets.data(), sockets.size(), 100) <= 0) continue;
    size_t index = 0;
    for (Applicant& applicant : applicants) {
      if (sockets[++index].revents != 0) hear_applicant(applicant, response_length, hosts);
    }
    applicants.remove_if([](const Applicant& applicant) { return !applicant.socket; });
    if (sockets[0].revents == 0) continue;
    if (applicants.size() == most_applicants) applicants.pop_front();
    FileDescriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE)) fail_with_errno("cannot accept a host's connection");
    if (!socket) continue;
    const Applicant& applicant = applicants.emplace_back(std::move(socket), ticket);
    send_message(applicant.socket, applicant.gate.challenge());
  }
  return hosts;
}

void authenticate_links(Links& links, int host, int count, const std::string& ticket, Clock::time_point deadline) {
  std::vector<std::string> sent(count);
  for (int peer = 0; peer < count; ++peer) sent[peer] = link_proof(ticket, host, peer);
  std::vector<std::string> received(count, std::string(sent[0].size(), '\0'));
  exchange_texts(links, host, std::move(sent), received, {deadline, "it has not proved the job's secret in time"});
  for (int peer = 0; peer < count; ++peer) {
    if (peer == host || rendezvous::same_token(received[peer], link_proof(ticket, peer, host))) continue;
    throw LinkError(peer, "a process that does not know the job's secret has taken its place");
  }
}

std::vector<std::string> swap_texts(Links& links, int host, const std::vector<std::string>& texts,
                                    Clock::time_point deadline) {
  const UntilDeadline observer(deadline, "it has not answered in time");
  std::vector<std::string> lengths;
  lengths.reserve(texts.size());
  for (const std::string& text : texts) lengths.push_back(fmt::format("{:08}", text.size()));
  std::vector<std::string> received = lengths;
  exchange_texts(links, host, lengths, received, observer);
  for (std::string& text : received) text.assign(std::stoul(text), '\0');
  exchange_texts(links, host, texts, received, observer);
  return received;
}

}  // namespace paddle_dp
