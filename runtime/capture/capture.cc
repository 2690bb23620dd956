#include "runtime/capture/capture.h"

#include "runtime/capture/observer.h"
#include "runtime/capture/recorder.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {

constinit std::atomic<int> detail::recording_threads = 0;

bool detail::is_recording() { return capture::has_recorder() || capture::Observer::current() != nullptr; }

void detail::note_host_access(const Tensor& tensor) {
  if (capture::Recorder* recorder = capture::Recorder::current()) recorder->note_host_access(tensor);
  if (capture::Observer* observer = capture::Observer::current()) observer->before_host_access(tensor);
}

void detail::launch_indirectly(AnyPrimitive* primitive, const Stream& stream) {
  std::unique_ptr<AnyPrimitive> owned(primitive);
  if (capture::Observer* observer = capture::Observer::current())
    observer->before_launch(owned->name(), owned->operands());
  const capture::Observer::Pause unobserved;
  for (const Operand& operand : owned->operands()) {
    if (operand.tensor->is_lazy())
      *operand.tensor = with_memory(*operand.tensor, operand.written ? LazyUse::write : LazyUse::read);
  }
  capture::Recorder* recorder = capture::Recorder::current();
  recorder != nullptr ? recorder->run(capture::Node::Kind::kernel, std::move(owned), stream) : owned->run(stream);
}

namespace capture {
namespace {

void act(Node::Kind kind, std::string_view name, std::vector<Tensor> tensors, size_t read_only,
         const HostAction& action) {
  Recorder* recorder = Recorder::current();
  if (recorder == nullptr) return action(tensors);
  recorder->run(kind, host_primitive(name, std::move(tensors), read_only, action), Stream::compute(cpu));
}

}  // namespace

bool has_recorder() { return Recorder::active() != nullptr; }

void refuse_recording(std::string_view reason) { Recorder::current()->refuse(reason); }

void guard(std::function<bool()> holds) {
  if (Recorder* recorder = Recorder::current()) recorder->guard(std::move(holds));
}

void before_replays(std::function<void()> action) {
  Recorder* recorder = Recorder::current();
  if (recorder == nullptr) return;
  const auto call = [action = std::move(action)](std::span<const Tensor>) { action(); };
  recorder->add({Node::Kind::first, host_primitive("preparation", {}, 0, call)});
}

Tensor varying(const std::function<Tensor()>& make, uint64_t captured) {
  if (!is_recording()) return make();
  Tensor model;
  {
    const Recorder::Pause pause;
    model = make();
  }
  if (!model) return model;
  Tensor copy = Tensor::empty_like(model);
  act(Node::Kind::first, "input", {copy}, 0, [make](std::span<const Tensor> room) { room[0].copy_from(make()); });
  if (Recorder* recorder = Recorder::current()) recorder->note_numbers_of_last(detail::bytes_of(captured));
  return copy;
}

void refresh(const Tensor& source, const Tensor& derived, const HostAction& action) {
  act(Node::Kind::first, "refresh", {source, derived}, 1, action);
}

void call_in_order(std::vector<Tensor> tensors, const HostAction& action) {
  act(Node::Kind::in_order, "host_call", std::move(tensors), 0, action);
}

void hand_over(std::vector<Tensor> tensors, const HostAction& action) {
  act(Node::Kind::last, "result", std::move(tensors), SIZE_MAX, action);
}

}  // namespace capture
}  // namespace paddle_dp
