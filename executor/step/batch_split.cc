#include "executor/step/batch_split.h"

#include <utility>

#include "runtime/base/check.h"

namespace paddle_dp {

BatchSplit::BatchSplit(const Communicator& world, int groups, std::span<const Batch> parts)
    : is_reproducible_(groups > 0),
      own_(groups > 0 ? groups_of_rank(groups, world.rank(), world.size()) : Range{0, 1}),
      group_(static_cast<int>(own_.first)),
      first_open_group_(group_) {
  if (!is_reproducible_) return;
  int64_t lowest = own_.first;
  for (const Batch& part : parts) {
    require(part.shard >= lowest && part.shard < own_.first + own_.length,
            "a reproducible run needs its batches in {} sample groups, and this data does not come so; give steps() a "
            "DataLoader's epoch, or a source from in_shards",
            groups);
    lowest = *part.shard;
  }
}

bool BatchSplit::enter(const Batch& part) {
  if (!is_reproducible_) return false;
  require(part.shard >= group_, "a reproducible step goes through its parts only once");
  if (!one_thread_) one_thread_.emplace();
  return std::exchange(group_, *part.shard) != *part.shard;
}

void BatchSplit::end_groups_before(int64_t group, const std::function<void(int)>& end) {
  while (first_open_group_ < group) end(first_open_group_++);
}

}  // namespace paddle_dp
