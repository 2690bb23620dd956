#include <paddle_dp/ops.h>

namespace paddle_dp {

KeyValues& KeyValueCache::operator[](size_t layer) {
  if (layer >= layers_.size()) layers_.resize(layer + 1);
  return layers_[layer];
}

int64_t KeyValueCache::length() const { return layers_.empty() || !layers_[0].keys ? 0 : layers_[0].keys.size(-2); }

void KeyValueCache::select(const Tensor& rows) {
  for (KeyValues& layer : layers_) {
    if (layer.keys) layer = {index_select(layer.keys, 0, rows), index_select(layer.values, 0, rows)};
  }
}

}  // namespace paddle_dp
