#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <paddle_dp/kernel.h>

// A replay runs a step's recorded primitives, and none of the code that launched them. Code that does anything else
// during forward or backward says so here. While nothing is being recorded, these functions just do the work.
namespace paddle_dp::capture {

/// Gets tensors like those that were given with it, but of the step that is running.
using HostAction = std::function<void(std::span<const Tensor>)>;

bool has_recorder();
inline bool is_recording() { return detail::recording_threads.load(std::memory_order_relaxed) != 0 && has_recorder(); }

void refuse_recording(std::string_view reason);
/// Says that what is being recorded cannot be replayed. `reason` is a clause, such as "it calls veto".
inline void refuse(std::string_view reason) {
  if (is_recording()) refuse_recording(reason);
}

/// Says that the recording is valid only while `holds` returns true.
void guard(std::function<bool()> holds);

/// Has each replay call `action` before any kernel. It is not called now.
void before_replays(std::function<void()> action);

/// Returns `make()`. A replay calls it again, before any kernel, and it must then give the same shape and type.
/// `captured` is any number of the program's that `make` holds, so that recordings with another do not count as equal.
Tensor varying(const std::function<Tensor()>& make, uint64_t captured = 0);

/// Calls `action`, which a replay calls again before any kernel. It reads `source`, and brings `derived` up to date.
/// Both outlive the step.
void refresh(const Tensor& source, const Tensor& derived, const HostAction& action);

/// Calls `action`, which a replay calls again at this place among the kernels. It may read and write `tensors`, but not
/// keep them. On a card, one graph ends before it and another starts after it.
void call_in_order(std::vector<Tensor> tensors, const HostAction& action);

/// Calls `action`, which a replay calls again after its last kernel. It may keep `tensors`, which no kernel may write
/// afterwards.
void hand_over(std::vector<Tensor> tensors, const HostAction& action);

}  // namespace paddle_dp::capture
