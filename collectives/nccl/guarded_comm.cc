#include "collectives/nccl/guarded_comm.h"

#include <cstdlib>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

// A peer that has gone may have finished the call that is still on its way here.
constexpr Seconds grace_after_departure{2};
// The host's side of a call knows whom to blame, so it gets to report a timeout first.
constexpr Seconds head_start_of_host{1};
constexpr Seconds longest_shutdown{10};

void back_off(Clock::time_point since) {
  if (Clock::now() - since < std::chrono::milliseconds(1)) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace

GuardedComm::GuardedComm(const CardSetup& setup) : device_(setup.device), monitor_(setup.monitor) {
  const Topology& topology = monitor_.topology();
  driver_of(device_.kind).open(device_.index);
  ncclUniqueId id{};
  if (const ncclResult_t result = topology.rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess; result != ncclSuccess) {
    throw give_up(failure_in("ncclGetUniqueId", result));
  }
  setup.broadcast(std::as_writable_bytes(std::span(id.internal)));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  settle("ncclCommInitRankConfig", ncclCommInitRankConfig(&comm_, topology.size(), id, topology.rank, &config),
         settings().join_timeout);
  watchdog_ = std::jthread([this](const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!tick_.wait_for(lock, stop, Monitor::interval, [&] { return stop.stop_requested(); })) inspect();
  });
}

GuardedComm::~GuardedComm() {
  watchdog_ = {};
  if (std::uncaught_exceptions() == 0) {
    for (const auto since = Clock::now(); comm_ != nullptr && !queued_.empty(); back_off(since)) inspect();
    if (comm_ != nullptr && !monitor_.failure()) finalize();
  }
  abort();
  if (aborted_.valid() && aborted_.wait_for(longest_shutdown) != std::future_status::ready) {
    log_warning("ncclCommAbort has not returned in {:g} s, and is left behind", longest_shutdown.count());
  }
}

void GuardedComm::enqueue(const char* function, const std::function<ncclResult_t(ncclComm_t)>& calls) {
  const std::scoped_lock lock(mutex_);
  if (comm_ == nullptr) throw give_up({monitor_.topology().rank, "NCCL has been aborted"});
  driver_of(device_.kind).open(device_.index);
  ncclResult_t result = ncclGroupStart();
  if (result == ncclSuccess) {
    const ncclResult_t of_calls = calls(comm_);
    result = ncclGroupEnd();
    if (of_calls != ncclSuccess && of_calls != ncclInProgress) result = of_calls;
  }
  settle(function, result, monitor_.timeout());
  unwatched_work_ = true;
}

void GuardedComm::watch(const Fingerprint& call, const Event& done) {
  const std::scoped_lock lock(mutex_);
  if (queued_.empty()) oldest_since_ = Clock::now();
  queued_.push_back({call, done});
  unwatched_work_ = false;
}

// Until a call has settled, its kernel may not be on the stream, and NCCL refuses any other call.
void GuardedComm::settle(const char* function, ncclResult_t result, Seconds limit) {
  const auto since = Clock::now();
  for (auto checked = since; result == ncclInProgress; result = state()) {
    back_off(since);
    if (Clock::now() - checked < Monitor::interval) continue;
    checked = Clock::now();
    if (const std::optional<Failure> failure = obstacle(function, since, limit)) throw give_up(*failure);
  }
  if (result != ncclSuccess) throw give_up(failure_in(function, result));
}

ncclResult_t GuardedComm::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t result = ncclCommGetAsyncError(comm_, &state);
  return result == ncclSuccess ? state : result;
}

Failure GuardedComm::failure_in(const char* function, ncclResult_t result) const {
  const Topology& topology = monitor_.topology();
  const std::optional<Departure> gone = monitor_.departure();
  if (gone && !gone->orderly)
    return {gone->position.rank, topology.describe(gone->position.rank) + " has died or exited"};
  const char* advice = "NCCL_DEBUG=INFO shows more";
  if (result == ncclInvalidUsage) advice = "If two ranks have one card, start them with paddle-launch --share_cards";
  if (result == ncclSystemError)
    advice = "Check PADDLE_DP_INTERFACE and the size of /dev/shm; NCCL_DEBUG=INFO shows more";
  if (result == ncclUnhandledCudaError && std::getenv("SLURM_GPUS_PER_TASK") != nullptr) {
    advice = "Slurm's --gpus-per-task hides the other ranks' cards from NCCL: ask for --gpus-per-node instead";
  }
  return {topology.rank,
          fmt::format("{} on {}: {} failed: {}: {}. {}", topology.describe(topology.rank), to_string(device_), function,
                      ncclGetErrorString(result), ncclGetLastError(comm_), advice)};
}

std::optional<Failure> GuardedComm::obstacle(std::string_view awaited, Clock::time_point since, Seconds limit) {
  if (std::optional<Failure> failure = monitor_.failure()) return failure;
  const Topology& topology = monitor_.topology();
  const auto now = Clock::now();
  if (const std::optional<Departure> gone = monitor_.departure()) {
    if (!departure_seen_) departure_seen_ = now;
    const int peer = gone->position.rank;
    if (now - std::max(*departure_seen_, since) > grace_after_departure) {
      return Failure{peer, fmt::format("{} {} before {} was done", topology.describe(peer),
                                       gone->orderly ? "has left" : "has died or exited", awaited)};
    }
  }
  if (now - since < limit + head_start_of_host) return std::nullopt;
  const Position slowest = monitor_.slowest_here();
  const int peer = slowest.progress < monitor_.progress() ? slowest.rank : topology.rank;
  return Failure{
      peer, fmt::format("{} is stuck in NCCL: {} has not ended in {:g} s on {} of {}", topology.describe(peer), awaited,
                        limit.count(), to_string(device_), topology.describe(topology.rank))};
}

void GuardedComm::forget_finished() {
  for (; !queued_.empty() && queued_.front().done.has_happened(); queued_.pop_front()) oldest_since_ = Clock::now();
}

void GuardedComm::inspect() try {
  if (comm_ == nullptr) return;
  forget_finished();
  std::optional<Failure> failure = monitor_.failure();
  if (!failure && !queued_.empty()) {
    const ncclResult_t result = state();
    const std::string call = name_of(queued_.front().call);
    failure =
        result == ncclSuccess ? obstacle(call, oldest_since_, monitor_.timeout()) : failure_in(call.c_str(), result);
  }
  if (failure) give_up(*failure);
} catch (const DeviceError& error) {
  give_up({monitor_.topology().rank, error.what()});
}

CommunicationError GuardedComm::give_up(const Failure& failure) {
  monitor_.report(failure);
  const Failure first = monitor_.failure().value_or(failure);
  const int rank = monitor_.topology().rank;
  CommunicationError error(fmt::format("rank {}: {}", rank, first.cause), rank, first.peer);
  if (comm_ != nullptr && (unwatched_work_ || !queued_.empty())) {
    driver_of(device_.kind).spoil(std::make_exception_ptr(error));
  }
  abort();
  return error;
}

// ncclCommAbort itself has been known to hang, so it gets a thread that can be left behind.
void GuardedComm::abort() {
  if (comm_ == nullptr) return;
  std::packaged_task<void()> task([comm = std::exchange(comm_, nullptr), device = device_] {
    driver_of(device.kind).open(device.index);
    ncclCommAbort(comm);
  });
  aborted_ = task.get_future();
  std::thread(std::move(task)).detach();
}

// All work is done by now, so a shutdown that fails harms nothing, and is followed by an abort.
void GuardedComm::finalize() try {
  driver_of(device_.kind).open(device_.index);
  const auto since = Clock::now();
  ncclResult_t result = ncclCommFinalize(comm_);
  for (; result == ncclInProgress && !obstacle("ncclCommFinalize", since, longest_shutdown); result = state()) {
    back_off(since);
  }
  if (result == ncclSuccess) ncclCommDestroy(std::exchange(comm_, nullptr));
} catch (const DeviceError& error) {
  log_verbose(1, "{}", error.what());
}

}  // namespace paddle_dp
