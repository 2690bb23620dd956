#include "runtime/capture/recorder.h"

#include <fmt/core.h>

namespace paddle_dp::capture {
namespace {

constexpr size_t most_nodes = 200'000;
constexpr int64_t most_constant_bytes = 16 << 20;
constexpr std::string_view reads_on_host =
    "it reads a tensor's value on the host, as item(), to_vector() and ops whose size depends on the data do";

bool is_wrapped(const Tensor& tensor) { return TensorAccess::storage(tensor)->allocator == nullptr; }

}  // namespace

Recorder*& Recorder::active() {
  thread_local Recorder* recorder = nullptr;
  return recorder;
}

Recorder::Recorder() {
  active() = this;
  ++detail::recording_threads;
}

Recorder::~Recorder() { stop(); }

void Recorder::stop() {
  if (std::exchange(is_stopped_, true)) return;
  if (active() == this) active() = nullptr;
  --detail::recording_threads;
}

void Recorder::refuse(std::string_view reason) {
  if (refusal_.empty()) refusal_ = reason;
  stop();
}

Recorder::Tracked& Recorder::track(const Tensor& tensor) {
  const auto& storage = TensorAccess::storage(tensor);
  return tracked_.try_emplace(storage.get(), Tracked{storage}).first->second;
}

void Recorder::note_new(const Tensor& tensor) {
  track(tensor) = {.storage = TensorAccess::storage(tensor), .bytes = tensor.bytes(), .is_new = true, .varies = false};
}

void Recorder::note_host_access(const Tensor& tensor) {
  if (!tensor || tensor.numel() == 0) return;
  Tracked& tracked = track(tensor);
  if (tracked.varies) return refuse(reads_on_host);
  tracked.has_host_writes = tensor.device().is_cpu();
}

// A download, or a copy into the program's own memory, is the host's reading, and no part of the recording.
bool Recorder::leaves_the_device(detail::AnyPrimitive& primitive) {
  const std::vector<detail::Operand> operands = primitive.operands();
  const auto is_on_card = [](const detail::Operand& operand) { return !operand.tensor->device().is_cpu(); };
  const auto is_for_host = [&](const detail::Operand& operand) {
    const Tensor& tensor = *operand.tensor;
    return tensor && operand.written && tensor.device().is_cpu() &&
           ((track(tensor).is_new && is_wrapped(tensor)) || std::ranges::any_of(operands, is_on_card));
  };
  if (std::ranges::none_of(operands, is_for_host)) return false;
  for (const detail::Operand& operand : operands) note_host_access(*operand.tensor);
  return true;
}

int Recorder::buffer_of(const Tensor& tensor) {
  Tracked& tracked = track(tensor);
  if (tracked.buffer >= 0) return tracked.buffer;
  Buffer buffer{.device = tensor.device(), .bytes = tracked.bytes};
  if (!tracked.is_new)
    buffer = {Buffer::Kind::lasting, tensor.device(), 0, TensorAccess::borrow(tensor), tracked.storage};
  return tracked.buffer = recording_.add(std::move(buffer));
}

void Recorder::keep_host_writes(const Tensor& tensor) {
  Tracked& tracked = track(tensor);
  if (!std::exchange(tracked.has_host_writes, false) || is_wrapped(tensor)) return;
  if ((constant_bytes_ += tracked.bytes) > most_constant_bytes)
    return refuse(fmt::format("it fills more than {} MiB of tensors on the host", most_constant_bytes >> 20));
  const Pause pause;
  const Tensor values = Tensor::wrap(TensorAccess::storage(tensor)->block.memory, {tracked.bytes}, uint8).clone();
  const int constant = recording_.add({Buffer::Kind::constant, cpu, tracked.bytes, values});
  recording_.nodes.push_back(
      Node::copy(whole(buffer_of(tensor), tracked.bytes, true), whole(constant, tracked.bytes, false)));
  tracked.is_written = true;
}

void Recorder::check_use(Node::Kind kind, const detail::Operand& operand) {
  const Tensor& tensor = *operand.tensor;
  const Tracked& tracked = track(tensor);
  if (tracked.is_new && is_wrapped(tensor)) refuse("it makes a tensor with Tensor::wrap");
  if (tensor.numel() == 0) return;
  if (tracked.is_new && !tracked.is_written && !operand.written)
    refuse("it uses a tensor that something other than a kernel has filled");
  if (operand.written && tracked.is_input) refuse("it writes into its batch");
  if (operand.written && tracked.is_handed_over) refuse("it changes a result that it has handed over");
  if (kind == Node::Kind::first && !operand.written && tracked.is_written)
    refuse("it changes a weight before it uses it");
}

void Recorder::run(Node::Kind kind, std::unique_ptr<detail::AnyPrimitive> primitive, const Stream& stream) {
  if (stream.native() != Stream::compute(stream.device()).native()) refuse("it uses a stream of its own");
  if (recording_.nodes.size() >= most_nodes) refuse(fmt::format("it launches more than {} kernels", most_nodes));
  if (!primitive->numbers()) refuse(fmt::format("the primitive {} does not list its numbers()", primitive->name()));
  const bool is_recorded = kind != Node::Kind::kernel || !leaves_the_device(*primitive);
  bool varies = kind != Node::Kind::kernel;
  for (const detail::Operand& operand : primitive->operands()) {
    if (!is_recorded || !*operand.tensor) continue;
    keep_host_writes(*operand.tensor);
    check_use(kind, operand);
    varies |= track(*operand.tensor).varies;
  }
  try {
    const Pause pause;
    primitive->run(stream);
  } catch (...) {
    refuse("an op has failed in it");
    throw;
  }
  if (!is_recorded || is_stopped_) return;

  recording_.nodes.push_back(Node::of(kind, std::move(primitive), [&](const Tensor& tensor, bool is_written) {
    const int buffer = buffer_of(tensor);
    Tracked& tracked = track(tensor);
    tracked.is_written |= is_written;
    tracked.varies |= is_written && varies;
    tracked.is_input |= kind == Node::Kind::first && tracked.is_new;
    tracked.is_handed_over |= kind == Node::Kind::last;
    const void* origin =
        tracked.is_new ? TensorAccess::storage(tensor)->block.memory : recording_.buffers[buffer].origin.address();
    return View{buffer, TensorAccess::layout(tensor, origin), is_written};
  }));
}

void Recorder::copy(const Tensor& destination, const Tensor& source) {
  run(Node::Kind::kernel, copy_primitive(destination, source), Stream::compute(cpu));
}

Recording Recorder::finish() {
  for (const auto& [address, tracked] : tracked_) {
    if (tracked.is_new && !tracked.is_handed_over && !tracked.storage.expired())
      refuse("it keeps one of its tensors for later");
    if (!tracked.is_new && tracked.buffer >= 0 && tracked.storage.expired())
      refuse("it replaces a tensor that is older than the step");
  }
  stop();
  return std::move(recording_);
}

}  // namespace paddle_dp::capture
