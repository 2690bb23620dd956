// The life of a call. formation.cc has the group's set-up.
#include "collectives/core/group.h"

#include <pthread.h>

#include <exception>

#include "collectives/messages/messenger.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/capture/capture.h"
#include "runtime/core/format.h"

namespace paddle_dp {

namespace {

std::atomic<int> forks = 0;

bool is_ready_for(Device device, const Tensor& tensor) {
  return !tensor || (tensor.device() == device && tensor.is_contiguous());
}

int64_t payload_of(const Call& call) {
  const Tensor& given = call.input ? call.input : call.output;
  return given ? given.bytes() : 0;
}

// A call's tensors as contiguous ones on `device`.
struct ReachableTensors {
  ReachableTensors(const Call& call, Device device) : input(call.input), output(call.output) {
    if (!is_ready_for(device, input)) input = input.to(device).contiguous();
    if (is_ready_for(device, output)) return;
    output = input ? Tensor::empty(output.shape(), output.dtype(), device) : output.to(device).contiguous();
  }

  Tensor input;
  Tensor output;
};

}  // namespace

Group::~Group() {
  if (std::uncaught_exceptions() == 0 || (worker_.is_idle() && (!messenger_ || messenger_->is_idle()))) return;
  monitor_->report({topology().rank, topology().describe(topology().rank) + " has given up after an error"});
}

int Group::forks_so_far() {
  [[maybe_unused]] static const int counts = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

bool Group::is_inherited() const { return forks_ != forks.load(std::memory_order_relaxed); }

void Group::require_caller() const {
  capture::refuse("it calls a collective");
  require(!is_inherited(), "a forked process cannot use its parent's communicator");
  require(!Completion::is_in_callback(), "a callback of Work::then must not call a collective");
}

Messenger& Group::messenger() {
  require_caller();
  std::call_once(messenger_started_, [&] {
    if (doors_.by_rank.empty()) doors_.by_rank = {doors_.reserve(job_.bind_address)};
    messenger_ = std::make_shared<Messenger>(*monitor_, job_, identity(), std::move(doors_));
  });
  return *messenger_;
}

std::shared_ptr<Completion> Group::new_completion() {
  if (!job_.options.is_interrupted) return std::make_shared<Completion>(nullptr);
  return std::make_shared<Completion>([weak = weak_from_this()] {
    const std::shared_ptr<Group> group = weak.lock();
    require(!group || !group->is_inherited(), "a forked process cannot wait for its parent's call");
    if (group) group->monitor_->heed_interruption();
  });
}

std::string Group::backend() const {
  if (!host_) return "none";
  if (card_) return card_->name();
  if (topology().host_count() == 1) return "shm";
  return (topology().host_count() < topology().size() ? "shm+" : "") + job_.engine->name();
}

bool Group::may_use_worker() const {
  return host_ && (topology().host_count() == 1 || job_.engine->serves_any_thread());
}

bool Group::overlaps() const {
  const bool has_spare_core = job_.crowding.cores > job_.crowding.ranks * cpu_threads();
  return card_ || (may_use_worker() && (topology().host_count() > 1 || has_spare_core));
}

void Group::adopt(Group& part) {
  part.ancestors_ = ancestors_;
  part.ancestors_.push_back(weak_from_this());
  for (const std::weak_ptr<Group>& entry : part.ancestors_) {
    const std::shared_ptr<Group> ancestor = entry.lock();
    if (!ancestor) continue;
    const std::scoped_lock lock(ancestor->descendants_mutex_);
    std::erase_if(ancestor->descendants_, [](const std::weak_ptr<Group>& group) { return group.expired(); });
    ancestor->descendants_.push_back(part.weak_from_this());
  }
}

void Group::abort(const std::string& reason) {
  if (is_inherited()) return;
  const std::string cause = fmt::format("{} has given up: {}", topology().describe(topology().rank), reason);
  monitor_->report({topology().rank, cause});
  const std::scoped_lock lock(descendants_mutex_);
  for (const std::weak_ptr<Group>& entry : descendants_) {
    if (const std::shared_ptr<Group> group = entry.lock()) group->monitor_->report({group->topology().rank, cause});
  }
}

void Group::report_own_failure(const std::exception& error) const {
  const int rank = topology().rank;
  monitor_->report({rank, fmt::format("{} has failed: {}", topology().describe(rank), error.what())});
}

void Group::await_started_calls() const {
  if (worker_.is_idle()) return;
  const RecordEvent waiting("wait", EventType::communication);
  last_started_->wait_for(for_ever);
  worker_.drain();
}

template <class Body>
void Group::take_part(const Fingerprint& id, int64_t bytes, const Body& body) {
  if (log_is_verbose(1)) write_log(Severity::info, to_string(id));
  monitor_->begin(id);
  const bool sends = host_ && (id.kind != CallKind::broadcast || id.root == topology().rank);
  const OpenSpan span = activity_.begin(id, bytes, sends ? bytes : 0);
  try {
    if (host_) host_->begin(id);
    body();
  } catch (const std::exception& error) {
    activity_.end();
    report_own_failure(error);
    throw;
  }
  activity_.end();
  monitor_->end();
}

void Group::run(Call& call) {
  if (goes_by_card(call)) return start(std::move(call)).wait();
  require_caller();
  require_writable(traits_of(call.id.kind).name.data(), call.output);
  await_started_calls();
  call.id.sequence = ++sequence_;
  take_part(call.id, payload_of(call), [&] { run_on_host(call); });
}

Work Group::start(Call call) {
  require_caller();
  require_writable(traits_of(call.id.kind).name.data(), call.output);
  call.id.on_card = goes_by_card(call);
  const auto pending = std::make_shared<Work::Pending>(start_on_host(call));
  // After the comparison has begun, because a card's engine may block here while it connects to peers that disagree.
  if (call.id.on_card && !monitor_->failure()) {
    pending->on_card = enqueue_on_card(call, pending->held_on_card);
    card_->watch(call.id, pending->on_card);
    // Messages have no order that the ranks share, so the compute stream must never wait for one.
    if (identity().carries_messages) {
      pending->on_card.synchronize();
      if (const std::optional<Failure> failure = monitor_->failure()) monitor_->raise(*failure);
    }
  }
  return Work(pending);
}

std::shared_ptr<Completion> Group::start_on_host(Call& call) {
  call.id.sequence = ++sequence_;
  last_started_ = new_completion();
  std::function<void()> job = [this, call, completion = last_started_]() mutable {
    std::exception_ptr error;
    try {
      const Call taken = std::move(call);  // So that the tensors are free by the time that a waiter wakes.
      take_part(taken.id, payload_of(taken), [&] { run_on_host(taken); });
    } catch (...) {
      error = std::current_exception();
    }
    completion->finish(error);
  };
  may_use_worker() ? worker_.post(std::move(job)) : job();
  return last_started_;
}

void Group::run_on_host(const Call& call) {
  if (traits_of(call.id.kind).has_pairwise_lengths) compare_lengths(call);
  if (call.id.on_card) return host_->barrier();
  call.output.mark_changed();
  if (!host_ && !call.input) return;
  if (host_ && is_ready_for(cpu, call.input) && is_ready_for(cpu, call.output)) {
    return call.perform(*host_, call, call.input.data<std::byte>(), call.output.data<std::byte>());
  }
  if (!host_) {
    if (call.input.address() != call.output.address()) call.output.copy_from(call.input.reshape(call.output.shape()));
    return;
  }
  const ReachableTensors staged(call, cpu);
  call.perform(*host_, call, staged.input.data<std::byte>(), staged.output.data<std::byte>());
  if (!is_ready_for(cpu, call.output)) call.output.copy_from(staged.output);
}

void Group::compare_lengths(const Call& call) {
  const int rank = topology().rank;
  std::vector<int64_t> sent;
  std::vector<Slice> cells;
  for (const Slice& slice : call.input_slices) {
    cells.push_back({std::ssize(sent) * int64_t{sizeof(int64_t)}, sizeof(int64_t)});
    sent.push_back(slice.bytes);
  }
  std::vector<int64_t> coming = sent;
  if (host_) {
    host_->all_to_all(reinterpret_cast<std::byte*>(sent.data()), cells, reinterpret_cast<std::byte*>(coming.data()),
                      cells);
  }
  for (int peer = 0; peer < topology().size(); ++peer) {
    if (coming[peer] == call.output_slices[peer].bytes) continue;
    const int64_t element = size_of(call.id.dtype);
    monitor_->raise({peer, fmt::format("the ranks disagree: {} sends {} {} to {}, which expects {}",
                                       topology().describe(peer), coming[peer] / element, call.id.dtype,
                                       topology().describe(rank), call.output_slices[peer].bytes / element)});
  }
}

Event Group::enqueue_on_card(const Call& call, std::vector<Tensor>& held) try {
  const Device device = call.output.device();
  const ReachableTensors staged(call, device);
  held = {staged.output, staged.input};
  call.output.mark_changed();
  card_->begin(call.id);
  call.perform(*card_, call, staged.input.data<std::byte>(), staged.output.data<std::byte>());
  Event done = card_->end();
  if (!is_ready_for(device, call.output)) {
    Stream::compute(device).wait(done);
    call.output.copy_from(staged.output);
  }
  return done;
} catch (const std::exception& error) {
  report_own_failure(error);
  throw;
}

Tensor Group::allocate(const Shape& shape, DType dtype) {
  constexpr int64_t page = 4096;
  const int64_t bytes = Tensor::wrap(nullptr, shape, dtype).bytes();
  const int64_t each = (bytes / page + 1) * page;
  const bool is_shared = job_.options.device.is_cpu() && topology().local_size() > 1;
  Tensor tensor;
  require(!is_inherited(), "a forked process cannot use its parent's communicator");
  await_started_calls();
  const Fingerprint id{.count = shape.numel(), .sequence = ++sequence_, .kind = CallKind::allocate, .dtype = dtype};
  take_part(id, 0, [&] {
    std::shared_ptr<Segment> segment;
    if (is_shared && topology().local_rank == 0) segment = handover_->offer(each * topology().local_size());
    if (host_) host_->barrier();
    if (!is_shared) {
      tensor = Tensor::zeros(shape, dtype, job_.options.device);
      return;
    }
    if (!segment) segment = handover_->take(Clock::now());
    const int64_t offset = each * topology().local_rank;
    segment->commit(offset, each);
    tensor = Tensor::wrap(segment->data() + offset, shape, dtype, cpu, segment);
  });
  return tensor;
}

}  // namespace paddle_dp
