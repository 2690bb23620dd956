#include "runtime/kernels/dropout.h"

#include "imperative/autograd/part_context.h"
#include "imperative/nn/dropout_draw.h"
#include "imperative/ops/support.h"
#include "runtime/capture/capture.h"

namespace paddle_dp::nn {
namespace {

Tensor as_key(uint64_t bits) { return Tensor::from<int64_t>({static_cast<int64_t>(bits)}); }

// An id for each entry of packed sequences, from its sample's id and its position in that sample.
Tensor ids_of_packed_entries(const Tensor& sample_ids, const Tensor& offsets, int64_t entries) {
  const std::vector<int64_t> ids = sample_ids.to_vector<int64_t>();
  const std::vector<int64_t> starts = offsets.to_vector<int64_t>();
  require(starts.size() == ids.size() + 1 && starts.front() == 0 && starts.back() == entries &&
              std::ranges::is_sorted(starts),
          "Dropout: for {} samples packed into {} entries, it needs {} offsets that ascend from 0 to {}", ids.size(),
          entries, ids.size() + 1, entries);
  std::vector<int64_t> of_entries(entries);
  for (size_t sample = 0; sample < ids.size(); ++sample) {
    const uint64_t first = Generator(ids[sample]).bits();
    for (int64_t at = starts[sample]; at < starts[sample + 1]; ++at)
      of_entries[at] = static_cast<int64_t>(first + (at - starts[sample]));
  }
  return Tensor::from(of_entries);
}

// `x` is cut along axis 0 into as many equal runs as there are ids, and each run is keyed by its id.
Variable drop_runs(const DropoutDraw& draw, const Variable& x, const Tensor& ids) {
  if (x.value().numel() == 0) return x;
  return x * draw.mask(ids.to(x.device()), x.value().numel() / ids.numel(), x.dtype()).reshape(x.shape());
}

}  // namespace

std::optional<DropoutDraw> DropoutDraw::next(const Dropout& layer, const SampleLayout& layout) {
  if (!layer.is_training() || layer.rate_ == 0) return std::nullopt;
  if (const onnx::Mapping graph{"Dropout"}) graph.refuse("is in training mode. Call the model's eval() first");
  PartContext* part = PartContext::current();
  if (part == nullptr) return DropoutDraw{layer.rate_, as_key(layer.outside_steps_->bits())};
  const uint64_t call = std::ranges::count(part->random_calls, layer.key_);
  const auto key_of_step = [seed = layer.key_, call] {
    return as_key(Generator(seed).fork(PartContext::current()->step).fork(call).bits());
  };
  const Tensor key = capture::varying(key_of_step, layer.key_ + call);
  part->random_calls.push_back(layer.key_);
  return DropoutDraw{layer.rate_, key, layout.axis ? part->sample_ids : Tensor{}, layout.entries};
}

Tensor DropoutDraw::mask(const Tensor& ids, int64_t length, DType dtype) const {
  const DropoutMask op{key.to(ids.device()), rate, ids.contiguous().reshape({ids.numel()}),
                       Tensor::empty({ids.numel(), length}, dtype, ids.device())};
  if (op.mask.numel() > 0) launch(op);
  return op.mask;
}

Dropout::Dropout(double rate, Generator& rng, SampleLayout layout)
    : rate_(rate), layout_(std::move(layout)), key_(rng.bits()), outside_steps_(std::make_shared<Generator>(key_)) {
  require(rate >= 0 && rate <= 1, "Dropout: the rate must be between 0 and 1, not {}", rate);
}

Variable Dropout::operator()(const Variable& x, const SampleLayout& layout) const {
  const std::optional<DropoutDraw> draw = DropoutDraw::next(*this, layout);
  if (!draw) return unchanged(x);
  require_alike("dropout", {x});
  if (!draw->sample_ids) return drop_runs(*draw, x, Tensor::zeros({1}, int64));

  const int axis = layout.axis.value_or(0);
  const int64_t samples = draw->sample_ids.numel();
  require(axis >= -x.rank() && axis < x.rank() && (layout.offsets || x.size(axis) == samples * layout.entries),
          "Dropout: axis {} of the input {} does not hold this part's {} samples with {} entry each; give the layer a "
          "SampleLayout that says where they lie",
          axis, x.shape(), samples, layout.entries);
  const Tensor ids =
      layout.offsets ? ids_of_packed_entries(draw->sample_ids, layout.offsets, x.size(axis)) : draw->sample_ids;
  return axis == 0 ? drop_runs(*draw, x, ids) : transpose(drop_runs(*draw, transpose(x, 0, axis), ids), 0, axis);
}

}  // namespace paddle_dp::nn
