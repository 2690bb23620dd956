#include "executor/parallel/digests.h"

#include <paddle_dp/collectives.h>
#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp {

void Digests::compare_next(const Communicator& world, const nn::Module& model, int64_t step, int64_t elements) {
  const nn::NamedVariables parameters = model.named_parameters();
  if (parameter_ >= parameters.size()) parameter_ = 0;
  const size_t first = parameter_;
  std::vector<int64_t> own;
  for (int64_t elements_left = elements; elements_left > 0 && parameter_ < parameters.size();) {
    const Tensor whole = parameters[parameter_].second.value().reshape({-1});
    const Tensor piece = whole.slice(0, element_, std::min(elements_left, whole.numel() - element_)).to(cpu);
    own.push_back(static_cast<int64_t>(XXH3_64bits(piece.address(), piece.bytes())));
    elements_left -= piece.numel();
    element_ += piece.numel();
    if (element_ == whole.numel()) ++parameter_, element_ = 0;
  }
  const std::vector<int64_t> all = all_gather(world, Tensor::from(own)).to_vector<int64_t>();
  for (size_t i = own.size(); i < all.size(); ++i) {
    require<Error>(all[i] == all[i % own.size()],
                   "step {}: the replicas have diverged: {} on rank {} differs from rank 0's. Only a step may change a "
                   "parameter, unless all ranks change it alike",
                   step, parameters[first + i % own.size()].first, i / own.size());
  }
}

}  // namespace paddle_dp
