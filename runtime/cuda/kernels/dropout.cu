#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/dropout.h"

namespace paddle_dp::cuda {
namespace {

// A lane takes the four elements of one Philox block.
template <class T>
struct MaskQuads {
  Elements<int64_t> key;
  double dropped;
  Elements<int64_t> sample_ids;
  Elements<T> mask;
  int64_t length;
  Divisor quads_in_a_row;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t row = i / quads_in_a_row;
    const int64_t quad = i % quads_in_a_row;
    const RandomBlock block = philox(key[0], sample_ids[row], quad);
    for (int k = 0; k < 4; ++k) {
      if (4 * quad + k < length) mask.set(row * length + 4 * quad + k, mask_value<T>(block.words[k], dropped));
    }
  }
};

template <class T>
void dropout_mask(const DropoutMask& op, const Stream& stream) {
  const int64_t length = op.mask.size(1);
  for_each(op.mask.size(0) * divide_up(length, 4),
           MaskQuads<T>{op.key, op.dropped, op.sample_ids, op.mask, length, divide_up(length, 4)}, stream);
}

const KernelRegistration dropout_kernel = PADDLE_DP_GPU_KERNEL(DropoutMask, dropout_mask);

}  // namespace
}  // namespace paddle_dp::cuda
