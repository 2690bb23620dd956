#include <malloc.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

class CpuDriver final : public DeviceDriver {
 public:
  void* allocate(int /*index*/, size_t bytes) override {
    // Huge pages spare large tensors most of their address translations, which dominate the lookups in a table.
    constexpr size_t huge_page = 2 << 20;
    // The system would promise more than a cgroup allows, and kill the process when it touches the pages.
    if (bytes >= huge_page && std::cmp_greater(bytes, memory_capacity())) return nullptr;
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= huge_page ? huge_page : 64, bytes) != 0) return nullptr;
    // A large block's size class is whole huge pages, so its last one is often only begun, and would waste the rest.
    const size_t huge_pages = bytes / huge_page - (bytes > 4 * huge_page ? 1 : 0);
    if (huge_pages > 0) madvise(memory, huge_pages * huge_page, MADV_HUGEPAGE);
    return memory;
  }
  // Only emptying the cache releases memory. `free` alone would keep the pages of a block amid the heap.
  void release(int /*index*/, void* memory) override {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    void* first_page = memory;
    size_t bytes = malloc_usable_size(memory);
    if (std::align(page, page, first_page, bytes) != nullptr) madvise(first_page, bytes / page * page, MADV_DONTNEED);
    std::free(memory);
  }
  void copy(void* destination, const void* source, size_t bytes, CopyDirection /*direction*/,
            const Stream& /*stream*/) override {
    std::memmove(destination, source, bytes);
  }
  std::shared_ptr<void> create_stream(int /*index*/) override { return nullptr; }
  std::shared_ptr<void> record_event(const Stream& /*stream*/) override { return nullptr; }
  void wait_for_event(const Stream& /*stream*/, void* /*event*/) override {}
  bool has_happened(void* /*event*/) override { return true; }
  void synchronize(void* /*event*/) override {}
};

[[maybe_unused]] const bool cpu_driver_registered = (register_driver(DeviceKind::cpu, *new CpuDriver), true);

// OpenMP keeps the number of threads for each calling thread apart.
thread_local bool has_settled_threads = false;

// OpenMP's default is a thread for each visible core, whatever the cgroup's quota. A number that the user or the
// program has given to OpenMP stands.
void fit_default_threads_to_quota() {
  const int threads = omp_get_max_threads();
  if (std::getenv("OMP_NUM_THREADS") != nullptr || threads != omp_get_num_procs()) return;
  omp_set_num_threads(cgroup_limits().usable_cores(threads));
}

}  // namespace

int cpu_threads() {
  if (!std::exchange(has_settled_threads, true)) fit_default_threads_to_quota();
  return omp_get_max_threads();
}

void set_cpu_threads(int count) {
  require(count >= 1, "set_cpu_threads: needs at least 1 thread, not {}", count);
  has_settled_threads = true;
  omp_set_num_threads(count);
}

}  // namespace paddle_dp
