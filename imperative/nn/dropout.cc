#include "runtime/kernels/dropout.h"

#include <paddle_dp/nn.h>

#include "imperative/autograd/part_context.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {

Dropout::Dropout(double rate, Generator& rng)
    : rate_(rate), key_(rng.bits()), outside_steps_(std::make_shared<Generator>(key_)) {
  require(rate >= 0 && rate <= 1, "Dropout: the rate must be between 0 and 1, not {}", rate);
}

Variable Dropout::operator()(const Variable& x) const {
  if (!is_training() || rate_ == 0) return x;
  require_alike("dropout", {x});
  DropoutMask op{.dropped = rate_};
  PartContext* part = PartContext::current();
  if (part == nullptr) {
    op.key = outside_steps_->bits();
  } else {
    op.key = Generator(key_).fork(part->step).fork(std::ranges::count(part->random_calls, key_)).bits();
    part->random_calls.push_back(key_);
  }
  // A first axis of tokens still belongs to the samples, in order. Anything else gets one mask, the same on all ranks.
  const int64_t samples = part != nullptr && part->sample_ids ? part->sample_ids.numel() : 0;
  const bool by_sample = samples > 0 && x.rank() > 0 && x.size(0) % samples == 0;
  op.sample_ids = by_sample ? part->sample_ids.to(x.device()) : Tensor::zeros({1}, int64, x.device());
  op.mask = Tensor::empty({op.sample_ids.numel(), x.value().numel() / op.sample_ids.numel()}, x.dtype(), x.device());
  launch(op);
  return x * op.mask.reshape(x.shape());
}

}  // namespace paddle_dp::nn
