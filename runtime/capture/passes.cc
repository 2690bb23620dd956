#include "runtime/capture/passes.h"

namespace paddle_dp::capture {
namespace {

// A `last` node counts as a writer, since whoever gets its tensors may write them.
std::vector<int> count_writers(const Recording& recording) {
  std::vector<int> writers(recording.buffers.size());
  for (const Node& node : recording.nodes) {
    for (const View& view : node.views)
      writers[view.buffer] += view.is_written || node.kind == Node::Kind::last ? 1 : 0;
  }
  return writers;
}

void drop_unused_constants(Recording& recording) {
  std::vector<bool> is_used(recording.buffers.size());
  for (const Node& node : recording.nodes) {
    for (const View& view : node.views) is_used[view.buffer] = true;
  }
  for (size_t i = 0; i < is_used.size(); ++i) {
    if (!is_used[i] && recording.buffers[i].kind == Buffer::Kind::constant) recording.buffers[i].origin = {};
  }
}

}  // namespace

void fold_constants(Recording& recording) {
  constexpr int64_t largest_result = 256 << 10;
  int64_t budget = 8 << 20;
  const std::vector<int> writers = count_writers(recording);
  const auto allows_folding = [&](const View& view) {
    const Buffer& buffer = recording.buffers[view.buffer];
    if (!view.is_written) return buffer.kind == Buffer::Kind::constant;
    return buffer.kind == Buffer::Kind::temporary && writers[view.buffer] == 1 &&
           buffer.bytes <= std::min(largest_result, budget);
  };
  std::vector<Tensor> origins;
  for (const Buffer& buffer : recording.buffers) origins.push_back(buffer.origin);

  std::vector<Node> kept;
  for (Node& node : recording.nodes) {
    if (node.kind != Node::Kind::kernel || !std::ranges::all_of(node.views, allows_folding)) {
      kept.push_back(std::move(node));
      continue;
    }
    Device device;
    for (const View& view : node.views) {
      Buffer& buffer = recording.buffers[view.buffer];
      if (!view.is_written) continue;
      buffer.kind = Buffer::Kind::constant;
      origins[view.buffer] = buffer.origin = Tensor::empty({buffer.bytes}, uint8, buffer.device);
      budget -= buffer.bytes;
      device = buffer.device;
    }
    node.bind(origins);
    node.primitive->run(Stream::compute(device));
  }
  recording.nodes = std::move(kept);
  drop_unused_constants(recording);
}

void hoist_host_work(Recording& recording, Device card) {
  const int on_host = recording.add({.device = cpu});
  const int on_card = recording.add({.device = card});
  const auto is_on_host = [&](const View& view) { return recording.buffers[view.buffer].device.is_cpu(); };
  int64_t staged = 0;
  std::vector<Node> nodes;
  for (Node& node : recording.nodes) {
    if (node.kind == Node::Kind::kernel && std::ranges::all_of(node.views, is_on_host)) node.kind = Node::Kind::first;
    if (node.kind != Node::Kind::kernel || !node.is_copy() || !is_on_host(node.views[0])) {
      nodes.push_back(std::move(node));
      continue;
    }
    ViewLayout place = node.views[0].layout;
    place.offset = staged;
    staged += aligned(place.shape.numel() * size_of(place.dtype));
    nodes.push_back(Node::copy({on_host, place}, node.views[0]));
    nodes.back().kind = Node::Kind::first;
    nodes.push_back(Node::copy(node.views[1], {on_card, place}));
  }
  recording.buffers[on_host].bytes = recording.buffers[on_card].bytes = staged;
  if (staged > 0) {
    nodes.push_back(Node::copy(whole(on_card, staged, true), whole(on_host, staged, false)));
    nodes.back().kind = Node::Kind::first;
  }
  recording.nodes = std::move(nodes);
}

void sort_for_replay(Recording& recording) {
  std::ranges::stable_sort(recording.nodes, {}, [](const Node& node) {
    return node.kind == Node::Kind::in_order ? Node::Kind::kernel : node.kind;
  });
}

}  // namespace paddle_dp::capture
