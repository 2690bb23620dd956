#include "collectives/messages/pair_group.h"

#include "collectives/core/group.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// A card's broadcast would queue the copy into a strided tensor on the compute stream, before the message has come.
void carry_in(const Communicator& pair, const Tensor& tensor) {
  if (tensor.is_contiguous()) return broadcast(pair, tensor, 0);
  const Tensor landed = Tensor::empty(tensor.shape(), tensor.dtype(), tensor.device());
  broadcast(pair, landed, 0);
  tensor.copy_from(landed);
}

}  // namespace

PairGroup::PairGroup(const Topology& whole, JobContext job, int sender, int receiver,
                     std::function<void(const Contact&)> tell)
    : other_(whole.rank == sender ? receiver : sender), tell_(std::move(tell)) {
  const std::vector hosts{whole.host_of[sender], whole.host_of[receiver]};
  topology_ = make_topology(whole.rank == sender ? 0 : 1, hosts, [&](int end) { return whole.hosts[hosts[end]].name; });
  topology_.known_as = {whole.number_of(sender), whole.number_of(receiver)};
  job.options.is_interrupted = nullptr;
  thread_ = std::thread(&PairGroup::serve, this, std::move(job));
}

PairGroup::~PairGroup() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void PairGroup::hear(const Contact& other) {
  const std::scoped_lock lock(mutex_);
  heard_ = other;
  changed_.notify_all();
}

bool PairGroup::carry(Tensor tensor, Done done) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return false;
  waiting_.emplace_back(std::move(tensor), std::move(done));
  changed_.notify_all();
  return true;
}

void PairGroup::abort(const Failure& failure) {
  std::unique_lock lock(mutex_);
  if (failure_) return;
  failure_ = failure;
  if (pair_) pair_->group().monitor().report({topology_.rank, failure.cause});
  const auto abandoned = std::exchange(waiting_, {});
  changed_.notify_all();
  lock.unlock();
  for (const auto& [tensor, done] : abandoned) done(failure);
}

Contacts PairGroup::introduce(const Contact& own) {
  tell_(own);
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, settings().join_timeout, [&] { return heard_ || failure_ || is_ending_; });
  if (!heard_) fail<Error>("{} is stuck: it does not connect for a message", topology_.describe(1 - topology_.rank));
  const Contact other = *heard_;
  return pick_contacts(topology_, [&](int end) { return end == topology_.rank ? own : other; });
}

void PairGroup::serve(const JobContext& job) {
  set_cpu_threads(1);
  Done current;
  try {
    const Communicator pair =
        form_group(topology_, job, [&](const Contact& own) { return introduce(own); }, {.carries_messages = true});
    std::unique_lock lock(mutex_);
    pair_ = pair;
    for (;;) {
      changed_.wait(lock, [&] { return !waiting_.empty() || is_ending_; });
      if (waiting_.empty()) return;
      Tensor tensor;
      std::tie(tensor, current) = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      carry_in(pair, std::exchange(tensor, {}));
      std::exchange(current, {})(std::nullopt);
      lock.lock();
    }
  } catch (const std::exception& error) {
    const std::optional<Failure> first = pair_ ? pair_->group().monitor().failure() : std::nullopt;
    const Failure failure{other_, first ? first->cause : error.what()};
    if (current) current(failure);
    abort(failure);
  }
}

}  // namespace paddle_dp
