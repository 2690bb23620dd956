#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

// The card behind the doubles of CUDA and of libxpurt. It is stricter than a real one:
// - Its addresses are not the host's: reading one crashes. New memory holds NaNs, and ends at a guard page.
// - Each stream is a thread that runs late.
// - Two streams may use one allocation only if events put the uses in order. That is checked when work is queued, so
//   a missing wait or a block freed early fails every time, and not only when the race is lost.
// - A process may open one card only, and each thread must select it.
// - A stream that is being captured runs nothing. Its work meets these rules each time that the graph is launched, with
//   the arguments that it was captured with. During a capture, no memory may be freed and that stream takes no event.
// A broken rule ends the process with "card double: ...".
//
// CARD_DOUBLE_MEMORY is the card's size in bytes. CARD_DOUBLE_FAILS=function:code makes that function return that
// error.
namespace paddle_dp::doubles {

[[noreturn]] void violation(const std::string& rule);
void demand(bool holds, const char* rule);

/// The error that `function` has been told to return, or 0.
int injected_error(std::string_view function);

/// The entries of `variable`, or 8 if it is unset.
int count_cards(const char* variable);
void select_card(int index);
/// The calling thread's.
int selected_card();

int64_t card_bytes();
int64_t free_card_bytes();
/// Null if the card is full.
void* allocate_on_card(size_t bytes);
void free_on_card(void* address);

/// Streams and events are opaque handles. An event that has not been recorded has happened.
void* create_stream();
void destroy_stream(void* stream);
void* create_event();
void destroy_event(void* event);
void record_event(void* event, void* stream);
void wait_for_event(void* stream, void* event);
bool has_happened(void* event);
void synchronize_event(void* event);

/// The host's address for a copy that belongs to no stream.
std::byte* reach_at_once(const void* address, size_t bytes);

/// For the summary that is printed at exit.
void count_download();

struct Queue;
class Submission;

/// A graph is a list of work, each piece of which is put together anew at every launch.
using CapturedWork = std::vector<std::function<void(Submission&)>>;
void begin_capture(void* stream);
CapturedWork end_capture(void* stream);
void launch_graph(const CapturedWork& graph, void* stream);

/// Queues the one piece of work that `put_together` makes, or adds it to the stream's graph.
void submit(void* stream, const std::function<void(Submission&)>& put_together);

/// One piece of work. Nothing else is queued while it is being put together.
class Submission {
 public:
  explicit Submission(void* stream);

  /// The host's address for `bytes` of the card's memory, which this work uses.
  std::byte* reach(const void* address, size_t bytes);
  template <class T>
  T* reach_array(T* address, int64_t count) {
    return reinterpret_cast<T*>(reach(address, count * sizeof(T)));
  }
  /// Does that for each address of the card among a kernel's arguments. Their padding may hold stale addresses, so one
  /// that this work may not use is left as it is, and breaks a rule only when the kernel follows it.
  void reach_all(void* arguments, size_t bytes);
  void queue(std::function<void()> work);

 private:
  std::unique_lock<std::mutex> lock_;
  Queue& queue_;
  const char* rule_at_stake_ = nullptr;
  std::vector<std::pair<const void*, size_t>> reached_in_capture_;
};

}  // namespace paddle_dp::doubles
