#include "runtime/cuda/faults.h"

#include <map>
#include <mutex>
#include <thread>

#include "runtime/base/check.h"
#include "runtime/cuda/card.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp::cuda {
namespace {

struct MappedReport {
  MappedReport() {
    use_card(own_card().index);
    PADDLE_DP_CUDA(cudaHostAlloc, &on_host, sizeof(FaultReport), cudaHostAllocMapped);
    new (on_host) FaultReport{};
    PADDLE_DP_CUDA(cudaHostGetDevicePointer, &on_card, on_host, 0);
  }

  void* on_host = nullptr;
  void* on_card = nullptr;
};

// Each thread that launches kernels has a report, so that a wait on another thread, such as the loader's, cannot take
// its fault away.
struct ReportsOfThreads {
  std::mutex mutex;
  std::map<std::thread::id, MappedReport> by_thread;
};

ReportsOfThreads& reports_of_threads() {
  static auto& reports = *new ReportsOfThreads;  // Destructors of static objects may still wait for the card.
  return reports;
}

}  // namespace

FaultReport* fault_report() {
  ReportsOfThreads& reports = reports_of_threads();
  const std::scoped_lock lock(reports.mutex);
  return static_cast<FaultReport*>(reports.by_thread[std::this_thread::get_id()].on_card);
}

void throw_filed_fault() {
  ReportsOfThreads& reports = reports_of_threads();
  const std::scoped_lock lock(reports.mutex);
  for (const auto& [thread, mapped] : reports.by_thread) {
    FaultReport& report = *static_cast<FaultReport*>(mapped.on_host);
    const FaultKind kind = report.kind;
    if (kind == FaultKind::none) continue;
    const int64_t value = report.value;
    const int64_t limit = report.limit;
    if (thread == std::this_thread::get_id()) report.kind = FaultKind::none;
    if (kind == FaultKind::outside_table) fail_outside_table(value, limit);
    if (kind == FaultKind::outside_classes) fail_outside_classes(value, limit);
    fail("offsets must ascend from 0 to the number of ids, {}; the offset {} does not", limit, value);
  }
}

}  // namespace paddle_dp::cuda
