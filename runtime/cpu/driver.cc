#include <omp.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

class CpuDriver final : public DeviceDriver {
 public:
  void* allocate(int /*index*/, size_t bytes) override {
    // Huge pages spare large tensors most of their address translations, which dominate the lookups in a table.
    constexpr size_t huge_page = 2 << 20;
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= huge_page ? huge_page : 64, bytes) != 0) return nullptr;
    if (bytes >= huge_page) madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    return memory;
  }
  void release(int /*index*/, void* memory) override { std::free(memory); }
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

}  // namespace

int cpu_threads() { return omp_get_max_threads(); }

void set_cpu_threads(int count) {
  require(count >= 1, "set_cpu_threads: needs at least 1 thread, not {}", count);
  omp_set_num_threads(count);
}

}  // namespace paddle_dp
