#pragma once

#include <cstdint>

#include "runtime/kernels/portable.h"

namespace paddle_dp::cuda {

enum class FaultKind : int64_t { none, outside_table, outside_classes, bad_offsets };

/// Where kernels leave word of a bad argument, for the host's next wait. It is host memory that the card maps, so it
/// costs nothing until there is a fault.
struct FaultReport {
  volatile FaultKind kind;
  volatile int64_t value, limit;

  /// The first kernel's report stays. Its threads may race, but differ only in `value`, and any of theirs is true.
  PADDLE_DP_PORTABLE void file(FaultKind found, int64_t bad_value, int64_t its_limit) {
    if (kind != FaultKind::none) return;
    value = bad_value;
    limit = its_limit;
#ifdef __CUDA_ARCH__
    __threadfence_system();
#endif
    kind = found;
  }

  /// Whether `index` is in [0, size). If not, that is filed as `fault`.
  PADDLE_DP_PORTABLE bool admits(int64_t index, int64_t size, FaultKind fault) {
    if (index >= 0 && index < size) return true;
    file(fault, index, size);
    return false;
  }
};

/// The address on the card of the calling thread's report.
FaultReport* fault_report();

/// Throws what has been filed, as the CPU's kernel would have. Every thread gets the error until the thread that
/// launched the kernel has had it, which clears the report.
void throw_filed_fault();

}  // namespace paddle_dp::cuda
