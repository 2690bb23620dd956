// Goes through the nodes as an allocator would, with best fit, and joins neighbouring gaps.
#include <map>
#include <set>

#include "runtime/capture/passes.h"

namespace paddle_dp::capture {
namespace {

class Gaps {
 public:
  explicit Gaps(int64_t start) : end_(start) {}

  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
      const auto [size, offset] = *best;
      remove(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = end_;
    if (const auto last = by_offset_.rbegin(); last != by_offset_.rend() && last->first + last->second == end_)
      offset -= remove(last->first);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (const auto [start, size] = *--before; start + size == offset) {
        offset = start;
        bytes += remove(start);
      }
    }
    insert(offset, bytes);
  }

 private:
  void insert(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  int64_t end_;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

}  // namespace

MemoryPlan plan_memory(const Recording& recording, Device device) {
  MemoryPlan plan{std::vector(recording.buffers.size(), MemoryPlan::nowhere)};
  const auto size_of_buffer = [&](int buffer) {
    return aligned(std::max<int64_t>(recording.buffers[buffer].bytes, 1));
  };
  const auto needs_place = [&](int buffer) {
    return recording.buffers[buffer].kind == Buffer::Kind::temporary && recording.buffers[buffer].device == device &&
           plan.offsets[buffer] == MemoryPlan::nowhere;
  };
  std::vector<const Node*> last_user(recording.buffers.size());
  for (const Node& node : recording.nodes) {
    for (const View& view : node.views) {
      last_user[view.buffer] = &node;
      if (node.kind != Node::Kind::last || !needs_place(view.buffer)) continue;
      plan.offsets[view.buffer] = std::exchange(plan.result_bytes, plan.result_bytes + size_of_buffer(view.buffer));
    }
  }

  Gaps gaps(plan.result_bytes);
  for (const Node& node : recording.nodes) {
    for (const View& view : node.views) {
      if (needs_place(view.buffer)) plan.offsets[view.buffer] = gaps.take(size_of_buffer(view.buffer));
    }
    for (const View& view : node.views) {
      if (plan.offsets[view.buffer] < plan.result_bytes || last_user[view.buffer] != &node) continue;
      last_user[view.buffer] = nullptr;
      gaps.give_back(plan.offsets[view.buffer], size_of_buffer(view.buffer));
    }
  }
  plan.bytes = gaps.end();
  return plan;
}

}  // namespace paddle_dp::capture
