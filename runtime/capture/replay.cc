#include "runtime/capture/replay.h"

#include <set>

namespace paddle_dp::capture {
namespace {

int64_t count_kernels(const Recording& recording) {
  return std::ranges::count(recording.nodes, Node::Kind::kernel, &Node::kind);
}

}  // namespace

Replay::Replay(Recording recording, Device device)
    : recording_(std::move(recording)), device_(device), recorded_kernels_(count_kernels(recording_)) {
  fold_constants(recording_);
  if (!device.is_cpu()) hoist_host_work(recording_, device);
  sort_for_replay(recording_);
  fuse_maps(recording_);
  plan_ = plan_memory(recording_, device);

  const std::span<const Node> nodes = recording_.nodes;
  for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
    while (end < nodes.size() && nodes[end].kind == nodes[first].kind) ++end;
    segments_.push_back({nodes.subspan(first, end - first)});
  }
  for (const Buffer& buffer : recording_.buffers) {
    if (buffer.kind == Buffer::Kind::lasting) lasting_.push_back(static_cast<int>(origins_.size()));
    origins_.push_back(buffer.origin);
  }
  std::set<int> written;
  for (const Node& node : nodes) {
    for (const View& view : node.views) {
      const Buffer& buffer = recording_.buffers[view.buffer];
      if (buffer.kind == Buffer::Kind::lasting && view.is_written && node.kind == Node::Kind::kernel)
        written.insert(view.buffer);
      if (!origins_[view.buffer] && buffer.device != device)
        origins_[view.buffer] = Tensor::empty({buffer.bytes}, uint8, buffer.device);
    }
  }
  written_lasting_.assign(written.begin(), written.end());
}

bool Replay::is_valid() const {
  return std::ranges::none_of(lasting_, [&](int buffer) { return recording_.buffers[buffer].owner.expired(); }) &&
         std::ranges::all_of(recording_.guards, [](const auto& holds) { return holds(); });
}

Replay::Size Replay::size() const {
  const auto graphs =
      std::ranges::count_if(segments_, [](const Segment& segment) { return segment.graph.has_value(); });
  return {recorded_kernels_, count_kernels(recording_), graphs, plan_.bytes};
}

void Replay::place_in(std::byte* memory) {
  memory_ = nullptr;
  for (size_t i = 0; i < origins_.size(); ++i) {
    if (plan_.offsets[i] != MemoryPlan::nowhere)
      origins_[i] = Tensor::wrap(memory + plan_.offsets[i], {recording_.buffers[i].bytes}, uint8, device_);
  }
  for (const Node& node : recording_.nodes) node.bind(origins_);
  for (Segment& segment : segments_) {
    if (segment.nodes[0].kind == Node::Kind::kernel)
      segment.graph = Graph::capture(device_, [&] { run_nodes(segment.nodes); });
  }
  memory_ = memory;
}

void Replay::run_nodes(std::span<const Node> nodes) const {
  // On a card, the only kernels among the first nodes are the host's.
  const Stream& stream = Stream::compute(nodes[0].kind == Node::Kind::kernel ? device_ : cpu);
  for (const Node& node : nodes) node.primitive->run(stream);
}

// The results must outlive the next replay, so they are copied out of the pool, all at once.
void Replay::hand_over_results(std::span<const Node> nodes) {
  const Tensor results = Tensor::wrap(memory_, {plan_.result_bytes}, uint8, device_).clone();
  for (const Node& node : nodes) {
    for (size_t i = 0; i < node.views.size(); ++i) {
      const int buffer = node.views[i].buffer;
      Tensor origin = origins_[buffer];
      if (plan_.offsets[buffer] != MemoryPlan::nowhere) {
        origin = results.slice(0, plan_.offsets[buffer], 1);
      } else if (recording_.buffers[buffer].kind == Buffer::Kind::temporary) {
        origin = origin.clone();
      } else {
        origin = TensorAccess::owning(origin, recording_.buffers[buffer].owner.lock());
      }
      *node.places[i] = TensorAccess::view(origin, node.views[i].layout);
    }
    node.primitive->run(Stream::compute(cpu));
    for (Tensor* place : node.places) *place = {};
  }
}

bool Replay::run(Pool& pool) {
  if (!pool.acquire(plan_.bytes)) return false;
  const std::unique_ptr<Pool, void (*)(Pool*)> lease(&pool, [](Pool* own) { own->release(); });
  if (pool.memory() != memory_) place_in(pool.memory());
  for (const Segment& segment : segments_) {
    if (segment.nodes[0].kind == Node::Kind::last) {
      hand_over_results(segment.nodes);
    } else {
      segment.graph ? segment.graph->launch() : run_nodes(segment.nodes);
    }
  }
  for (const int buffer : written_lasting_) origins_[buffer].mark_changed();
  return true;
}

}  // namespace paddle_dp::capture
