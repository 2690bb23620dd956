#include "executor/parallel/digests.h"

#include <paddle_dp/collectives.h>
#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {

void Digests::compare_next(const Communicator& world, const nn::NamedVariables& tensors, int64_t step,
                           int64_t elements) {
  if (tensor_ >= tensors.size()) tensor_ = 0;
  const size_t first = tensor_;
  std::vector<int64_t> own;
  for (int64_t elements_left = elements; elements_left > 0 && tensor_ < tensors.size();) {
    const Tensor whole = tensors[tensor_].second.value().reshape({-1});
    const Tensor piece = whole.slice(0, element_, std::min(elements_left, whole.numel() - element_)).to(cpu);
    own.push_back(static_cast<int64_t>(XXH3_64bits(piece.address(), piece.bytes())));
    elements_left -= piece.numel();
    element_ += piece.numel();
    if (element_ == whole.numel()) ++tensor_, element_ = 0;
  }
  const std::vector<int64_t> all = all_gather(world, Tensor::from(own)).to_vector<int64_t>();
  for (size_t i = own.size(); i < all.size(); ++i) {
    require<Error>(all[i] == all[i % own.size()],
                   "step {}: the replicas have diverged: {} on rank {} differs from rank 0's. Between steps, all ranks "
                   "must change it alike, so call eval() before you run the model there. A buffer that forward writes "
                   "in a step needs a BufferMerge",
                   step, tensors[first + i % own.size()].first, i / own.size());
  }
}

}  // namespace paddle_dp
