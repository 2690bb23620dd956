// Matching sends with receives. supervision.cc has the messenger's thread.
#include "collectives/messages/messenger.h"

#include <sys/eventfd.h>

#include <cstring>

#include "collectives/core/card_backend.h"
#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// Up to here, a second round between the two ranks would cost more than the copies that it saves.
constexpr int64_t most_bytes_in_an_offer = 64 << 10;

DeviceKind backend_for(const Tensor& tensor) {
  return has_card_backend(tensor.device().kind) ? tensor.device().kind : DeviceKind::cpu;
}

// The same elements in contiguous memory, whose version a broadcast may raise without autograd's noticing.
Tensor outgoing_view(const Tensor& tensor) {
  const auto contiguous = std::make_shared<Tensor>(tensor.contiguous());
  return Tensor::wrap(contiguous->address(), tensor.shape(), tensor.dtype(), tensor.device(), contiguous);
}

}  // namespace

Messenger::Messenger(Monitor& monitor, const JobContext& job, GroupIdentity identity, Doors doors)
    : monitor_(monitor),
      topology_(monitor.topology()),
      job_(job),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      activity_(std::move(identity)),
      switchboard_(topology_.rank, std::move(doors), job.token) {
  if (!bell_) fail_with_errno("cannot start to pass messages");
  thread_ = std::thread(&Messenger::serve, this);
}

bool Messenger::is_idle() {
  const std::scoped_lock lock(mutex_);
  return posted_.empty();
}

bool Messenger::travels_with_offer(const Tensor& tensor, int receiver) const {
  const bool needs_engine = topology_.host_of[receiver] != topology_.host();
  return tensor.bytes() <= most_bytes_in_an_offer || receiver == topology_.rank ||
         (needs_engine && !job_.engine->serves_any_thread());
}

void Messenger::post(CallKind kind, const Tensor& tensor, int peer, int tag, std::shared_ptr<Completion> completion) {
  const bool sends = kind == CallKind::send;
  const bool has_bytes = sends && travels_with_offer(tensor, peer);
  const Tensor held = sends ? outgoing_view(has_bytes ? tensor.to(cpu) : tensor) : tensor;
  std::unique_lock lock(mutex_);
  const Fingerprint call{.count = tensor.numel(), .sequence = ++sequence_, .kind = kind, .dtype = tensor.dtype()};
  const auto posted = posted_.insert(posted_.end(), {call, held, peer, tag, std::move(completion)});
  activity_.count(sends ? tensor.bytes() : 0);
  show_oldest();
  const auto offer = std::ranges::find_if(offers_, [&](const Offer& waiting) {
    return !sends && waiting.header.number == tag && (peer == any_source || peer == waiting.sender);
  });
  if (monitor_.failure()) {
    supervise();
  } else if (sends) {
    const std::string_view bytes = has_bytes ? std::string_view(held.data<char>(), held.bytes()) : "";
    tell({peer, true}, {Header::Kind::offer, has_bytes, backend_for(held), tag, call}, bytes);
  } else if (offer != offers_.end()) {
    match(posted, *offer);
    offers_.erase(offer);
  }
  unlock_and_finish(lock);
}

void Messenger::tell(Route route, const Header& header, std::string_view rest) {
  switchboard_.send(route, bytes_of(header).append(rest));
  if (!switchboard_.is_flushed(route)) wake();
}

void Messenger::hear(Route route, const std::string& frame) {
  Header header{};
  std::memcpy(&header, frame.data(), sizeof header);
  const std::string_view rest = std::string_view(frame).substr(sizeof header);
  if (header.kind == Header::Kind::failure) return monitor_.report({header.number, std::string(rest)});
  if (monitor_.failure()) return;
  if (header.kind == Header::Kind::contact) {
    Contact contact;
    std::memcpy(&contact, rest.data(), sizeof contact);
    return pair_group(route, header.via).hear(contact);
  }
  if (header.kind == Header::Kind::offer) {
    Offer offer{route.peer, header, std::string(rest)};
    const auto receive = std::ranges::find_if(posted_, [&](const Posted& posted) {
      return posted.call.kind == CallKind::receive && !posted.is_matched && posted.tag == header.number &&
             (posted.peer == any_source || posted.peer == route.peer);
    });
    return receive != posted_.end() ? match(receive, offer) : offers_.push_back(std::move(offer));
  }
  const auto sent = std::ranges::find(posted_, header.send, &Posted::call);
  if (sent != posted_.end()) header.kind == Header::Kind::taken ? finish(sent, nullptr) : carry(sent, header.via);
}

void Messenger::match(Place receive, const Offer& offer) try {
  const Fingerprint& sent = offer.header.send;
  const Tensor& tensor = receive->tensor;
  receive->peer = offer.sender;
  if (sent.count != tensor.numel() || sent.dtype != tensor.dtype()) {
    monitor_.report({offer.sender, fmt::format("the ranks disagree: {} sends {} {} with tag {}, but {} expects {} {}",
                                               topology_.describe(offer.sender), sent.count, sent.dtype, receive->tag,
                                               topology_.describe(topology_.rank), tensor.numel(), tensor.dtype())});
    return supervise();
  }
  if (offer.header.has_bytes) {
    tensor.copy_from(Tensor::wrap(const_cast<char*>(offer.bytes.data()), tensor.shape(), tensor.dtype()));
    tell({offer.sender, false}, {.kind = Header::Kind::taken, .send = sent});
    return finish(receive, nullptr);
  }
  const DeviceKind via = offer.header.via == backend_for(tensor) ? offer.header.via : DeviceKind::cpu;
  tell({offer.sender, false}, {.kind = Header::Kind::ready, .via = via, .send = sent});
  carry(receive, via);
} catch (const Error& error) {
  monitor_.report({topology_.rank, fmt::format("{} has failed: {}", topology_.describe(topology_.rank), error.what())});
  supervise();
}

PairGroup& Messenger::pair_group(Route route, DeviceKind via) {
  const int sender = route.is_sending ? topology_.rank : route.peer;
  const int receiver = route.is_sending ? route.peer : topology_.rank;
  std::unique_ptr<PairGroup>& group = pair_groups_[{sender, receiver, via}];
  if (group) return *group;
  JobContext job = job_;
  job.options.device = via == DeviceKind::cpu ? cpu : claimed_card(via);
  group = std::make_unique<PairGroup>(topology_, job, sender, receiver, [=, this](const Contact& own) {
    const std::scoped_lock lock(mutex_);
    tell(route, {.kind = Header::Kind::contact, .via = via}, bytes_of(own));
  });
  return *group;
}

void Messenger::carry(Place posted, DeviceKind via) {
  PairGroup& group = pair_group({posted->peer, posted->call.kind == CallKind::send}, via);
  // Under the lock, since both ends must queue their messages in the order of the answers.
  posted->is_matched = group.carry(posted->tensor, [this, posted](const std::optional<Failure>& failure) {
    std::unique_lock lock(mutex_);
    finish(posted, failure ? std::make_exception_ptr(monitor_.error_in(posted->call, *failure)) : nullptr);
    if (is_ending_) wake();
    unlock_and_finish(lock);
  });
  if (posted->is_matched) return;
  monitor_.report({posted->peer, topology_.describe(posted->peer) + " cannot be reached"});
  supervise();
}

void Messenger::finish(Place posted, const std::exception_ptr& error) {
  const int source = posted->call.kind == CallKind::receive && !error ? posted->peer : any_source;
  afterwards_.emplace_back([completion = posted->completion, error, source] { completion->finish(error, source); });
  posted_.erase(posted);
  show_oldest();
}

void Messenger::unlock_and_finish(std::unique_lock<std::mutex>& lock) {
  const auto actions = std::exchange(afterwards_, {});
  lock.unlock();
  for (const auto& action : actions) action();
}

}  // namespace paddle_dp
