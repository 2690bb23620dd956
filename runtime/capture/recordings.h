#pragma once

#include <map>
#include <string>

#include "runtime/capture/recorder.h"
#include "runtime/capture/replay.h"

namespace paddle_dp::capture {

/// Decides, for a piece of work that comes again and again, whether to run it eagerly, record it or replay it.
///
/// Work with a new key runs eagerly, which also fills the libraries' caches. When the key comes again, the work is
/// recorded, and once two recordings in a row are the same, it is replayed. Every 128th time it is recorded once more,
/// and compared. All recordings share one pool, and their number is bounded.
class Recordings {
 public:
  /// Work with one key launches the same kernels on the same shapes.
  using Key = std::vector<int64_t>;

  explicit Recordings(Device device) : device_(device), pool_(device) {}

  /// Replays the work and returns true, or leaves it to the caller, perhaps with a recording under way.
  bool replay(const Key& key);
  bool is_recording() const { return recorder_.has_value(); }
  /// Ends the recording that is under way, if any. Throws if it shows that the last replays were not what the work
  /// would have done.
  void finish();
  /// Ends it for work that has not reached its end. With a `reason`, that key is not recorded again.
  void abandon(std::string_view reason = {}) noexcept;

  /// Has each key's work recorded again before its next replay. It may then differ.
  void doubt_all();

  /// Why work has last been found unfit for replay, or empty.
  const std::string& refusal() const { return refusal_; }
  /// That of the last replay.
  const std::optional<Replay::Size>& last_size() const { return last_size_; }

 private:
  struct Entry {
    int64_t last_use = 0;
    std::vector<uint64_t> digests{};  // Of the last recording.
    std::unique_ptr<Replay> replay{};
    int replays = 0;  // Since then.
    int setbacks = 0;
    bool is_doubted = false, is_refused = false;
  };

  Entry* find_or_add(const Key& key);
  bool make_room_for_replay();
  void refuse(Entry& entry, std::string_view reason);
  void set_back(Entry& entry, std::string_view reason);

  Device device_;
  Pool pool_;
  std::map<Key, Entry> entries_;
  int64_t clock_ = 0;  // Calls of `replay`.
  std::optional<Recorder> recorder_;
  Entry* recorded_ = nullptr;
  std::string refusal_;
  std::optional<Replay::Size> last_size_;
};

}  // namespace paddle_dp::capture
