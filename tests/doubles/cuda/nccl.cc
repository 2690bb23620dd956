// Non-blocking NCCL, by the rules of nccl.h and its user guide. Calls stay in progress until they have been polled, and
// only then reach their stream; the first waits for the peers to connect. Messages go through a folder in TMPDIR.
// With NCCL_DEBUG=TRACE, rank 0 prints each collective that it is given.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include <nccl.h>

#include "tests/doubles/cuda/mailbox.h"
#include "tests/doubles/cuda/numbers.h"
#include "tests/doubles/simulated_card.h"

using namespace paddle_dp::doubles;

// All collectives are rooted reductions and broadcasts here.
struct Transfer {
  enum Kind : uint8_t { send, receive, reduce, broadcast } kind;
  const char* function;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int peer;  // Or the root.

  bool is_half() const { return type == ncclFloat16 || type == ncclBfloat16; }
  size_t bytes() const {
    if (type == ncclUint8 || type == ncclInt8 || is_half()) return count * (is_half() ? 2 : 1);
    return count * (type == ncclFloat32 || type == ncclInt32 ? 4 : 8);
  }
  std::string signature() const {
    return fmt::format("{}-{}-{}-{}", function, count, static_cast<int>(type), static_cast<int>(op));
  }
};

namespace {

template <class T>
void combine_as(std::string& total, const std::string& other, ncclRedOp_t op) {
  auto* a = reinterpret_cast<T*>(total.data());
  const auto* b = reinterpret_cast<const T*>(other.data());
  for (size_t i = 0; i < total.size() / sizeof(T); ++i) {
    if (op == ncclSum || op == ncclProd) {
      a[i] = op == ncclSum ? a[i] + b[i] : a[i] * b[i];
    } else if (std::isnan(a[i]) || (op == ncclMin ? b[i] < a[i] : b[i] > a[i])) {  // A NaN loses.
      a[i] = b[i];
    }
  }
}

// Every partial sum is rounded.
void add_halves(std::string& total, std::string other, const Transfer& transfer) {
  demand(transfer.op == ncclSum, "16-bit values are only ever added");
  const paddle_dp::DType dtype = transfer.type == ncclFloat16 ? paddle_dp::float16 : paddle_dp::bfloat16;
  const Numbers sums(total.data(), dtype);
  const Numbers terms(other.data(), dtype);
  for (int64_t i = 0; i < std::ssize(total) / 2; ++i) sums.set(i, sums[i] + terms[i]);
}

void combine(std::string& total, const std::string& other, const Transfer& transfer) {
  if (transfer.is_half()) return add_halves(total, other, transfer);
  if (transfer.type == ncclUint8) return combine_as<uint8_t>(total, other, transfer.op);
  if (transfer.type == ncclInt8) return combine_as<int8_t>(total, other, transfer.op);
  if (transfer.type == ncclInt32) return combine_as<int32_t>(total, other, transfer.op);
  if (transfer.type == ncclInt64) return combine_as<int64_t>(total, other, transfer.op);
  if (transfer.type == ncclFloat64) return combine_as<double>(total, other, transfer.op);
  demand(transfer.type == ncclFloat32, "the type is unknown");
  combine_as<float>(total, other, transfer.op);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
struct ncclComm {
  enum class Phase : uint8_t { joining, ready, launching, finalizing, finalized, freed };

  ncclComm(const char* folder, int its_rank, int its_size) : mail(folder, its_rank), rank(its_rank), size(its_size) {}

  void perform(const Transfer& transfer) {
    const std::string call = transfer.signature();
    const bool is_root = transfer.peer == rank;
    std::string data =
        transfer.input != nullptr ? std::string(static_cast<const char*>(transfer.input), transfer.bytes()) : "";
    if (transfer.kind == Transfer::send || (transfer.kind == Transfer::reduce && !is_root)) {
      return mail.send(transfer.peer, call, data);
    }
    if (!is_root) data = mail.receive(transfer.peer, call);
    for (int other = 0; is_root && other < size; ++other) {
      if (other == rank) continue;
      transfer.kind == Transfer::reduce ? combine(data, mail.receive(other, call), transfer)
                                        : mail.send(other, call, data);
    }
    std::memcpy(transfer.output, data.data(), data.size());
  }

  // What each rank has posted under `topic`, once all have.
  std::optional<std::set<std::string>> roll_call(const char* topic) const {
    std::set<std::string> answers;
    for (int peer = 0; peer < size; ++peer) {
      const std::optional<std::string> answer = mail.read(fmt::format("{}-{}", topic, peer));
      if (!answer) return std::nullopt;
      answers.insert(*answer);
    }
    return answers;
  }

  void launch() {
    std::stable_partition(group.begin(), group.end(),
                          [](const Transfer& transfer) { return transfer.kind == Transfer::send; });
    Submission submission(stream);
    for (Transfer& transfer : group) {
      if (transfer.input != nullptr) transfer.input = submission.reach(transfer.input, transfer.bytes());
      if (transfer.output != nullptr) transfer.output = submission.reach(transfer.output, transfer.bytes());
    }
    ++running;
    submission.queue([this, transfers = std::exchange(group, {})] {
      try {
        for (const Transfer& transfer : transfers) perform(transfer);
        --running;
      } catch (const Mailbox::Aborted&) {
        running = 0;
      }
    });
  }

  ncclResult_t poll() {
    if (phase == Phase::ready)
      return running > 0 ? static_cast<ncclResult_t>(injected_error("ncclCommGetAsyncError")) : ncclSuccess;
    if (++polls % 3 != 0) return ncclInProgress;
    if (phase == Phase::finalizing) return running > 0 ? ncclInProgress : (phase = Phase::finalized, ncclSuccess);
    const auto answers = roll_call(phase == Phase::joining ? "card" : "connected");
    if (!answers) return ncclInProgress;
    if (phase == Phase::joining && std::ssize(*answers) < size) return ncclInvalidUsage;  // Two ranks have one card.
    if (phase == Phase::launching) launch();
    return phase = Phase::ready, ncclSuccess;
  }

  Mailbox mail;
  const int rank, size;
  Phase phase = Phase::joining;
  int polls = 0;
  bool connected = false;
  std::vector<Transfer> group;
  cudaStream_t stream = nullptr;
  std::atomic<int> running = 0;
  std::mutex inside;
};

namespace {

thread_local bool in_group = false;
thread_local ncclComm* comm_of_group = nullptr;

std::unique_lock<std::mutex> enter(ncclComm_t comm) {
  selected_card();
  std::unique_lock lock(comm->inside, std::try_to_lock);
  demand(lock.owns_lock(), "two threads are inside NCCL with one communicator");
  demand(comm->phase != ncclComm::Phase::freed, "the communicator has been aborted or destroyed");
  return lock;
}

ncclResult_t add_transfer(ncclComm_t comm, cudaStream_t stream, const Transfer& transfer) {
  const auto lock = enter(comm);
  demand(comm->phase == ncclComm::Phase::ready, "NCCL is called while an earlier call is in progress");
  demand(in_group && transfer.op != ncclAvg, "a call is outside a group, or takes NCCL's rounded mean");
  demand(transfer.count > 0 && transfer.peer >= 0 && transfer.peer < comm->size, "a count is 0, or a rank unknown");
  comm_of_group = comm;
  comm->stream = stream;
  const char* level = std::getenv("NCCL_DEBUG");
  if (level != nullptr && std::string_view(level) == "TRACE" && comm->rank == 0 && comm->group.empty())
    fmt::print("{} of {} x {} bytes\n", transfer.function, transfer.count, transfer.bytes() / transfer.count);
  comm->group.push_back(transfer);
  return static_cast<ncclResult_t>(injected_error(transfer.function));
}

// The two buffers of a call are apart, or the part is this rank's own.
void demand_in_place_or_apart(const void* part, const void* whole, size_t part_bytes, const ncclComm& comm) {
  const ptrdiff_t offset = static_cast<const char*>(part) - static_cast<const char*>(whole);
  const auto bytes = static_cast<ptrdiff_t>(part_bytes);
  demand(offset == comm.rank * bytes || offset <= -bytes || offset >= comm.size * bytes, "NCCL's buffers overlap");
}

}  // namespace

extern "C" {

ncclResult_t ncclGetVersion(int* version) { return *version = NCCL_VERSION_CODE, ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t /*result*/) { return "NCCL's own text"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return "and its details"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  selected_card();
  const char* interface = std::getenv("NCCL_SOCKET_IFNAME");
  if (interface != nullptr && std::getenv("NCCL_DEBUG") != nullptr)
    std::printf("NCCL_SOCKET_IFNAME is %s\n", interface);
  (std::filesystem::temp_directory_path() / "nccl-XXXXXX").string().copy(id->internal, sizeof id->internal - 1);
  return mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  demand(config->magic == 0xcafebeef && config->blocking == 0,
         "the communicator is blocking, and so cannot be aborted");
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const char* host_id = std::getenv("NCCL_HOSTID");
  *comm = new ncclComm(id.internal, rank, size);  // Kept for good, so that a use after its end is noticed.
  (*comm)->mail.post(fmt::format("card-{}", rank),
                     fmt::format("{} {}", host_id != nullptr ? host_id : host.data(), selected_card()));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const auto lock = enter(comm);
  return *state = comm->poll(), ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const auto lock = enter(comm);
  demand(comm->phase == ncclComm::Phase::ready, "a communicator is finalized while a call is in progress");
  return comm->phase = ncclComm::Phase::finalizing, ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const auto lock = enter(comm);
  demand(comm->phase == ncclComm::Phase::finalized, "ncclCommDestroy may block, as the communicator is not finalized");
  return comm->phase = ncclComm::Phase::freed, ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const auto lock = enter(comm);
  comm->mail.aborted = true;
  return comm->phase = ncclComm::Phase::freed, ncclSuccess;
}

ncclResult_t ncclGroupStart() { return in_group = true, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  demand(std::exchange(in_group, false), "a group ends that was not started");
  ncclComm* comm = std::exchange(comm_of_group, nullptr);
  if (comm == nullptr) return ncclSuccess;
  const auto lock = enter(comm);
  if (!std::exchange(comm->connected, true)) comm->mail.post(fmt::format("connected-{}", comm->rank), "yes");
  return comm->phase = ncclComm::Phase::launching, ncclInProgress;
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_transfer(comm, stream, {Transfer::send, "ncclSend", input, nullptr, count, type, ncclSum, peer});
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add_transfer(comm, stream, {Transfer::receive, "ncclSend", nullptr, output, count, type, ncclSum, peer});
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_transfer(comm, stream, {Transfer::broadcast, "ncclBroadcast", input, output, count, type, ncclSum, root});
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return add_transfer(comm, stream, {Transfer::reduce, "ncclReduce", input, output, count, type, op, root});
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  add_transfer(comm, stream, {Transfer::reduce, "ncclAllReduce", input, output, count, type, op, 0});
  return add_transfer(comm, stream, {Transfer::broadcast, "ncclAllReduce", output, output, count, type, op, 0});
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  Transfer part{Transfer::reduce, "ncclReduceScatter", input, output, count, type, op, 0};
  demand_in_place_or_apart(output, input, part.bytes(), *comm);
  for (; part.peer < comm->size; ++part.peer) {
    part.input = static_cast<const char*>(input) + part.peer * part.bytes();
    add_transfer(comm, stream, part);
  }
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  Transfer part{Transfer::broadcast, "ncclAllGather", input, output, count, type, ncclSum, 0};
  demand_in_place_or_apart(input, output, part.bytes(), *comm);
  for (; part.peer < comm->size; ++part.peer) {
    part.output = static_cast<char*>(output) + part.peer * part.bytes();
    add_transfer(comm, stream, part);
  }
  return ncclSuccess;
}
}
// NOLINTEND(readability-identifier-naming)
