#pragma once

#include <algorithm>
#include <optional>
#include <queue>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace paddle_dp::tokenizing {

/// The candidates for BPE's next merge, the least first. A heap of them all would be slow for a very long word, and
/// visit it at random. So those wait in a bucket for each priority, and a bucket is worked off from left to right.
class MergeQueue {
 public:
  /// The merge's priority, and the place of its left symbol.
  using Candidate = std::pair<int32_t, int32_t>;

  explicit MergeQueue(int32_t symbols) : priority_(symbols > most_for_a_heap ? -1 : INT32_MAX) {}

  void push(Candidate candidate) {
    if (candidate.first <= priority_) return due_.push(candidate);
    std::vector<int32_t>& bucket = buckets_[candidate.first];
    if (bucket.empty()) waiting_priorities_.push(candidate.first);
    bucket.push_back(candidate.second);
  }

  std::optional<Candidate> pop() {
    if (due_.empty() && places_.empty() && !waiting_priorities_.empty()) {
      priority_ = take_least(waiting_priorities_);
      places_ = std::move(buckets_.extract(priority_).mapped());
      std::ranges::sort(places_, std::greater{});
    }
    if (!due_.empty() && (places_.empty() || due_.top() < Candidate(priority_, places_.back())))
      return take_least(due_);
    if (places_.empty()) return std::nullopt;
    const Candidate least(priority_, places_.back());
    places_.pop_back();
    return least;
  }

 private:
  static constexpr int32_t most_for_a_heap = 4096;
  template <class T>
  using Heap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  template <class T>
  static T take_least(Heap<T>& heap) {
    const T least = heap.top();
    heap.pop();
    return least;
  }

  // The bucket that is being worked off, with its leftmost place last, and what has come for it or before it since.
  int32_t priority_;
  std::vector<int32_t> places_;
  Heap<Candidate> due_;
  absl::flat_hash_map<int32_t, std::vector<int32_t>> buckets_;
  Heap<int32_t> waiting_priorities_;
};

}  // namespace paddle_dp::tokenizing
