#pragma once

#include <string>
#include <unordered_map>
#include <utility>

#include "runtime/capture/recording.h"

namespace paddle_dp::capture {

/// Notes what this thread launches, while all of it runs as usual. It keeps no tensor alive.
///
/// It follows which buffers hold values that may differ from step to step. The host may read and write the others,
/// such as a table of positions: what it writes becomes a constant. If it touches any other, it might branch on the
/// value, so the recording is refused.
class Recorder {
 public:
  Recorder();
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// This thread's. Null inside a kernel or a host action, and after a refusal.
  static Recorder* current() { return is_recording() ? active() : nullptr; }

  /// Stops recording. Call it once the step's own variables are gone. The result is of use only without a `refusal`.
  Recording finish();
  /// Why it cannot be replayed, or empty.
  const std::string& refusal() const { return refusal_; }

  /// @name For the runtime
  /// @{
  void refuse(std::string_view reason);
  void guard(std::function<bool()> holds) { recording_.guards.push_back(std::move(holds)); }
  void add(Node node) { recording_.nodes.push_back(std::move(node)); }
  void note_numbers_of_last(std::string bytes) { recording_.nodes.back().closure_numbers = std::move(bytes); }
  void note_new(const Tensor& tensor);
  void note_host_access(const Tensor& tensor);
  /// These run the work, and record it.
  void run(Node::Kind kind, std::unique_ptr<detail::AnyPrimitive> primitive, const Stream& stream);
  void copy(const Tensor& destination, const Tensor& source);
  /// @}

  /// While one exists, this thread records nothing.
  class Pause {
   public:
    Pause() : paused_(std::exchange(active(), nullptr)) {}
    ~Pause() { active() = paused_; }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    Recorder* paused_;
  };

 private:
  friend bool has_recorder();

  // What is known of one storage that the step has used.
  struct Tracked {
    std::weak_ptr<TensorAccess::Storage> storage;  // Also keeps a new storage from getting this one's address.
    int64_t bytes = 0;
    int buffer = -1;  // None until a node uses it.
    bool is_new = false, varies = true;
    bool is_written = false, has_host_writes = false, is_input = false, is_handed_over = false;
  };

  static Recorder*& active();
  Tracked& track(const Tensor& tensor);
  bool leaves_the_device(detail::AnyPrimitive& primitive);
  int buffer_of(const Tensor& tensor);
  void keep_host_writes(const Tensor& tensor);
  void check_use(Node::Kind kind, const detail::Operand& operand);
  void stop();

  Recording recording_;
  std::unordered_map<const TensorAccess::Storage*, Tracked> tracked_;
  int64_t constant_bytes_ = 0;
  std::string refusal_;
  bool is_stopped_ = false;
};

}  // namespace paddle_dp::capture
