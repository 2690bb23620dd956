// The life of a call. formation.cc has the group's set-up.
#include "collectives/core/group.h"

#include <exception>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/capture/capture.h"
#include "runtime/core/format.h"

namespace paddle_dp {

struct Work::Pending {
  std::shared_future<void> on_host;
  Event on_card;
  std::vector<Tensor> held_on_card;

  void join_compute_stream() {
    if (!held_on_card.empty()) Stream::compute(held_on_card[0].device()).wait(on_card);
  }
  // Freed memory is reused in the order of the compute stream.
  ~Pending() try { join_compute_stream(); } catch (const Error& error) {
    log_warning("{}", error.what());
    return;
  }
};

void Work::wait() const {
  if (!pending_) return;
  if (is_tracing() && !done()) {
    const RecordEvent waiting("wait", EventType::communication);
    pending_->on_host.wait();
  }
  pending_->on_host.get();
  pending_->join_compute_stream();
}

bool Work::done() const { return !pending_ || pending_->on_host.wait_for(Seconds(0)) == std::future_status::ready; }

namespace {

constexpr std::string_view calls_collective = "it calls a collective";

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
  if (std::uncaught_exceptions() == 0 || worker_.is_idle()) return;
  monitor_->report({topology().rank, topology().describe(topology().rank) + " has given up after an error"});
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
  capture::refuse(calls_collective);
  if (goes_by_card(call)) return start(std::move(call)).wait();
  await_started_calls();
  call.id.sequence = ++sequence_;
  take_part(call.id, payload_of(call), [&] { run_on_host(call); });
}

Work Group::start(Call call) {
  capture::refuse(calls_collective);
  call.id.on_card = goes_by_card(call);
  Work work;
  work.pending_ = std::make_shared<Work::Pending>();
  work.pending_->on_host = start_on_host(call);
  // After the comparison has begun, because a card's engine may block here while it connects to peers that disagree.
  if (call.id.on_card && !monitor_->failure()) {
    work.pending_->on_card = enqueue_on_card(call, work.pending_->held_on_card);
    card_->watch(call.id, work.pending_->on_card);
  }
  return work;
}

std::shared_future<void> Group::start_on_host(Call& call) {
  call.id.sequence = ++sequence_;
  std::packaged_task<void()> job([this, call]() mutable {
    const Call taken = std::move(call);  // The future keeps this closure, which must not keep the tensors.
    take_part(taken.id, payload_of(taken), [&] { run_on_host(taken); });
  });
  std::shared_future<void> done = job.get_future();
  if (may_use_worker()) {
    worker_.post(std::move(job));
  } else {
    job();
  }
  return done;
}

void Group::run_on_host(const Call& call) {
  if (call.id.kind == CallKind::all_to_all) compare_lengths(call);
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

// These differ from rank to rank, so no fingerprint can hold them.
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
