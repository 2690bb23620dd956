// The two algorithms of CUB that group rows.
#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "tests/doubles/simulated_card.h"

using paddle_dp::doubles::demand;
using paddle_dp::doubles::Submission;

namespace {

size_t room_for(int count) { return 700 + 3 * static_cast<size_t>(count); }

void check_arguments(Submission& submission, void* room, size_t bytes, int count, const std::set<const void*>& arrays) {
  demand(bytes >= room_for(count), "CUB has less room than it asked for");
  demand(arrays.size() == 4, "CUB's inputs and outputs overlap");
  submission.reach(room, bytes);
}

}  // namespace

cudaError_t cub::DeviceRadixSort::SortPairs(void* room, size_t& room_bytes, const uint64_t* keys, uint64_t* sorted_keys,
                                            const int64_t* values, int64_t* sorted_values, int count, int begin_bit,
                                            int end_bit, cudaStream_t stream) {
  if (room == nullptr) return room_bytes = room_for(count), cudaSuccess;
  demand(begin_bit == 0 && end_bit > 0 && end_bit < 64, "CUB is given no bits to sort by");
  Submission submission(stream);
  check_arguments(submission, room, room_bytes, count, {keys, sorted_keys, values, sorted_values});
  keys = submission.reach_array(keys, count);
  values = submission.reach_array(values, count);
  sorted_keys = submission.reach_array(sorted_keys, count);
  sorted_values = submission.reach_array(sorted_values, count);
  submission.queue([=] {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return keys[i] % (uint64_t{1} << end_bit); });
    for (int i = 0; i < count; ++i) sorted_keys[i] = keys[order[i]], sorted_values[i] = values[order[i]];
  });
  return cudaSuccess;
}

cudaError_t cub::DeviceSelect::UniqueByKey(void* room, size_t& room_bytes, const uint64_t* keys, const int64_t* values,
                                           uint64_t* kept_keys, int64_t* kept_values, int64_t* kept, int count,
                                           cudaStream_t stream) {
  if (room == nullptr) return room_bytes = room_for(count), cudaSuccess;
  Submission submission(stream);
  check_arguments(submission, room, room_bytes, count, {keys, kept_keys, values, kept_values});
  keys = submission.reach_array(keys, count);
  values = submission.reach_array(values, count);
  kept_keys = submission.reach_array(kept_keys, count);
  kept_values = submission.reach_array(kept_values, count);
  kept = submission.reach_array(kept, 1);
  submission.queue([=] {
    *kept = 0;
    for (int i = 0; i < count; ++i) {
      if (i > 0 && keys[i] == keys[i - 1]) continue;
      kept_keys[*kept] = keys[i];
      kept_values[(*kept)++] = values[i];
    }
  });
  return cudaSuccess;
}
