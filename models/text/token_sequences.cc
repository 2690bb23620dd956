#include <numeric>

#include <paddle_dp/token_sequences.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

TokenSequences::TokenSequences(Tensor rows_of_ids) : ids(std::move(rows_of_ids)) {
  require(ids.rank() == 2, "tokens without offsets must be [batch, length], not {}", ids);
}

TokenSequences::TokenSequences(Tensor packed_ids, const Tensor& starts, Tensor types_of_tokens)
    : ids(std::move(packed_ids)), offsets(starts.to(cpu).to(int64).contiguous()), types(std::move(types_of_tokens)) {
  const std::span<const int64_t> bounds = offsets.values<int64_t>();
  require(ids.rank() == 1 && offsets.rank() == 1 && !bounds.empty() && bounds.front() == 0 &&
              bounds.back() == ids.numel() && std::ranges::is_sorted(bounds),
          "packed tokens must be a vector, with offsets that ascend from 0 to its length, not {} and {}", ids, offsets);
  require(!types || types.shape() == ids.shape(), "the types {} do not fit the tokens {}", types, ids);
}

TokenSequences::TokenSequences(std::span<const EncodedText> texts, Device device) {
  std::vector<int64_t> all_ids, all_types, starts{0};
  for (const EncodedText& text : texts) {
    all_ids.insert(all_ids.end(), text.ids.begin(), text.ids.end());
    all_types.insert(all_types.end(), text.types.begin(), text.types.end());
    all_types.resize(all_ids.size());
    starts.push_back(std::ssize(all_ids));
  }
  ids = Tensor::from(all_ids).to(device);
  types = Tensor::from(all_types).to(device);
  offsets = Tensor::from(starts);
}

Tensor TokenSequences::positions(int64_t first) const {
  const std::vector<int64_t> starts = offsets ? offsets.to_vector<int64_t>() : std::vector<int64_t>{0, ids.size(1)};
  Tensor places = Tensor::empty({ids.size(-1)}, int64);
  for (size_t i = 0; i + 1 < starts.size(); ++i)
    std::iota(places.data<int64_t>() + starts[i], places.data<int64_t>() + starts[i + 1], first);
  return places;
}

int64_t TokenSequences::longest() const {
  if (!offsets) return ids.size(1);
  const std::span<const int64_t> starts = offsets.values<int64_t>();
  int64_t most = 0;
  for (size_t i = 0; i + 1 < starts.size(); ++i) most = std::max(most, starts[i + 1] - starts[i]);
  return most;
}

}  // namespace paddle_dp
