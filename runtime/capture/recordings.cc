#include "runtime/capture/recordings.h"

#include "runtime/base/check.h"

namespace paddle_dp::capture {
namespace {

constexpr size_t most_keys = 128;
constexpr int most_replays = 16;
constexpr int replays_between_checks = 127;
constexpr int most_setbacks = 3;
// A recording gives way to another only after this many calls without a use, so that many shapes do not evict each
// other.
constexpr int64_t patience = 1000;

}  // namespace

Recordings::Entry* Recordings::find_or_add(const Key& key) {
  if (const auto found = entries_.find(key); found != entries_.end()) return &found->second;
  if (entries_.size() == most_keys) {
    entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(entry.second.replay != nullptr, entry.second.last_use);
    }));
  }
  entries_[key].last_use = clock_;
  return nullptr;
}

bool Recordings::make_room_for_replay() {
  int replays = 0;
  for (auto& [key, entry] : entries_) {
    if (entry.replay && clock_ - entry.last_use > patience) entry = {entry.last_use};
    replays += entry.replay ? 1 : 0;
  }
  return replays < most_replays;
}

void Recordings::refuse(Entry& entry, std::string_view reason) {
  entry = {.last_use = entry.last_use, .is_refused = true};
  refusal_ = reason;
}

void Recordings::set_back(Entry& entry, std::string_view reason) {
  entry.replay = nullptr;
  if (++entry.setbacks > most_setbacks) refuse(entry, reason);
}

bool Recordings::replay(const Key& key) {
  ++clock_;
  Entry* entry = find_or_add(key);
  if (entry == nullptr) return false;
  entry->last_use = clock_;
  if (entry->replay && !entry->replay->is_valid()) {
    entry->digests.clear();
    entry->is_doubted = false;
    set_back(*entry, "its tensors are replaced, or its modules change their mode, every few steps");
  }
  if (entry->is_refused) return false;
  if (entry->replay && !entry->is_doubted && entry->replays < replays_between_checks) {
    if (!entry->replay->run(pool_)) return false;
    if (entry->replays++ == 0) last_size_ = entry->replay->size();
    return true;
  }
  if (!entry->replay && !make_room_for_replay()) return false;
  recorded_ = entry;
  recorder_.emplace();
  return false;
}

void Recordings::finish() {
  if (!recorder_) return;
  Entry& entry = *recorded_;
  Recording recording = recorder_->finish();
  std::string difference = recorder_->refusal();
  recorder_.reset();
  const bool is_refused = !difference.empty();
  const bool may_differ = std::exchange(entry.is_doubted, false) || !entry.replay;
  std::vector<uint64_t> digests = is_refused ? std::vector<uint64_t>() : recording.digests();
  if (!is_refused && digests != entry.digests) {
    const size_t at = std::ranges::mismatch(digests, entry.digests).in1 - digests.begin();
    difference = fmt::format("it does not do the same in every step, first at {}",
                             at < digests.size() ? recording.nodes[at].primitive->name() : "its end");
  }
  const int replays = std::exchange(entry.replays, 0);
  if (difference.empty()) {
    if (replays == replays_between_checks) entry.setbacks = 0;
    if (may_differ) entry.replay = std::make_unique<Replay>(std::move(recording), device_);
    return;
  }
  const bool was_second_try = !std::exchange(entry.digests, std::move(digests)).empty() && !entry.replay;
  entry.replay = nullptr;
  if (is_refused) refuse(entry, difference);
  if (!is_refused && was_second_try) set_back(entry, difference);
  require(may_differ || replays == 0,
          "capture: the step has changed since it was recorded, so up to {} replays have not done what the program "
          "says: {}. The body of the loop over the parts depends on a variable of the program's own. Keep such a "
          "setting in one tensor and fill that, or call forget_recordings() when it changes. To log the loss, take it "
          "from commit(). Or turn capture off",
          replays, difference);
}

void Recordings::abandon(std::string_view reason) noexcept {
  if (!recorder_) return;
  if (!reason.empty()) refuse(*recorded_, recorder_->refusal().empty() ? reason : recorder_->refusal());
  recorder_.reset();
}

void Recordings::doubt_all() {
  for (auto& [key, entry] : entries_) entry.is_doubted = entry.replay != nullptr;
}

}  // namespace paddle_dp::capture
