#include "runtime/base/restart_memory.h"

#include <sys/resource.h>

#include <random>
#include <thread>

#include "runtime/base/check.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

constexpr const char* restart_memory_name = "paddle-dp-restart-1";

// `ulimit -f` counts for memory too.
bool may_make_room() {
  rlimit file_size{};
  return getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur == RLIM_INFINITY;
}

}  // namespace

RestartMemory::RestartMemory(LauncherMemory memory)
    : memory_(std::move(memory)), notices_(memory_.map_as<RestartNotices>()) {}

RestartMemory::RestartMemory(int local_size)
    : RestartMemory(LauncherMemory::make(
          restart_memory_name, may_make_room() ? room_offset + room_bytes : int64_t{sizeof(RestartNotices)})) {
  std::random_device random;
  notices_->launcher = std::uniform_int_distribution<uint64_t>(1)(random);
  notices_->local_size = local_size;
  notices_->has_room = may_make_room();
}

const RestartMemory* RestartMemory::of_launcher() {
  static const RestartMemory* const own = []() -> const RestartMemory* {
    std::optional<LauncherMemory> memory = LauncherMemory::open(restart_memory_name, settings().restart_memory);
    return memory ? new RestartMemory(std::move(*memory)) : nullptr;  // Threads may outlive `main`.
  }();
  return own;
}

void RestartMemory::begin_generation(int64_t generation, int world_size, int64_t snapshot_every,
                                     std::string_view cause) const {
  RestartNotices& notices = *notices_;
  notices.world_size = world_size;
  notices.snapshot_every = snapshot_every;
  notices.cause = {};
  cause.copy(notices.cause.data(), notices.cause.size() - 1);
  notices.wants_change = notices.wants_checkpoint = notices.is_leaving = false;
  notices.may_leave = notices.has_saved = notices.state_is_lost = false;
  notices.parked = 0;
  notices.stall_seconds = 0;
  notices.generation = generation;
}

void RestartMemory::forget_snapshots() const {
  if (notices_->has_room) memory_.release(room_offset, room_bytes);
}

bool is_in_elastic_job() {
  const RestartMemory* memory = RestartMemory::of_launcher();
  return memory != nullptr && memory->notices().is_elastic();
}

void await_lease() {
  using std::chrono::steady_clock;
  if (!is_in_elastic_job()) return;
  const RestartMemory* memory = RestartMemory::of_launcher();
  for (const auto start = steady_clock::now(); steady_clock::now() >= memory->notices().lease_end.load();) {
    require<FileError>(steady_clock::now() - start < settings().timeout,
                       "this rank writes no more files, as the job may have gone on without its host");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace paddle_dp
