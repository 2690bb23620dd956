#include <paddle_dp/data.h>

#include "executor/data/sample_groups.h"
#include "runtime/base/check.h"

namespace paddle_dp {

BatchSource in_shards(int shards, int rank, int ranks, const std::function<BatchSource(int shard)>& open) {
  require(shards > 0, "in_shards: there cannot be {} sample groups", shards);
  const Range own = groups_of_rank(shards, rank, ranks);
  std::map<int, BatchSource> sources;
  for (auto shard = static_cast<int>(own.first); shard < own.first + own.length; ++shard) sources[shard] = open(shard);
  return [sources] {
    std::vector<Batch> parts;
    for (const auto& [shard, source] : sources) {
      for (Batch& part : source()) parts.emplace_back(std::move(part)).shard = shard;
    }
    return parts;
  };
}

}  // namespace paddle_dp
