#include "runtime/kernels/dropout.h"

#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"

namespace paddle_dp {
namespace {

template <class T>
void dropout_mask(const DropoutMask& op) {
  const int64_t length = op.mask.size(1);
  const double dropped = op.dropped;
  const uint64_t key = *op.key.data<uint64_t>();
  const int64_t* sample_ids = op.sample_ids.data<int64_t>();
  parallel_for(op.mask.size(0), length, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      T* mask = op.mask.data<T>() + row * length;
      for (int64_t j = 0; j < length; j += 4) {
        const RandomBlock block = philox(key, sample_ids[row], j / 4);
        for (int64_t k = 0; k < std::min<int64_t>(4, length - j); ++k)
          mask[j + k] = mask_value<T>(block.words[k], dropped);
      }
    }
  });
}

const KernelRegistration dropout_kernel = PADDLE_DP_FLOATING_KERNEL(DropoutMask, dropout_mask);

}  // namespace
}  // namespace paddle_dp
