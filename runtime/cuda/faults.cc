#include "runtime/cuda/faults.h"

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

const MappedReport& mapped_report() {
  static const MappedReport report;
  return report;
}

}  // namespace

FaultReport* fault_report() { return static_cast<FaultReport*>(mapped_report().on_card); }

void throw_filed_fault() {
  FaultReport& report = *static_cast<FaultReport*>(mapped_report().on_host);
  const FaultKind kind = report.kind;
  if (kind == FaultKind::none) return;
  const int64_t value = report.value;
  const int64_t limit = report.limit;
  report.kind = FaultKind::none;
  if (kind == FaultKind::outside_table) fail_outside_table(value, limit);
  if (kind == FaultKind::outside_classes) fail_outside_classes(value, limit);
  fail("offsets must ascend from 0 to the number of ids, {}; the offset {} does not", limit, value);
}

}  // namespace paddle_dp::cuda
