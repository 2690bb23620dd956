#include "executor/table/owned_rows.h"

#include <absl/container/flat_hash_map.h>

#include "executor/table/id_hash.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"
#include "runtime/cpu/row_access.h"

namespace paddle_dp {
namespace {

// Adds up the requests for each id, and gives each request the place of its sum.
std::vector<RowRequest> merged(std::span<const RowRequest> requests, bool by_hash, std::span<int64_t> places) {
  absl::flat_hash_map<uint64_t, uint32_t, IdHash> place_of_id(requests.size());
  std::vector<RowRequest> sums;
  sums.reserve(requests.size());
  const auto place_of = [&](uint64_t id) {
    const auto [entry, is_new] = place_of_id.try_emplace(id, sums.size());
    if (is_new) sums.push_back({id});
    return entry->second;
  };
  if (by_hash) {
    std::vector<std::pair<uint64_t, uint64_t>> hashed;
    hashed.reserve(requests.size());
    for (const RowRequest& request : requests) hashed.emplace_back(hash_of_id(request.id), request.id);
    std::ranges::sort(hashed);
    for (const auto& [hash, id] : hashed) place_of(id);
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i + prefetch_distance < requests.size()) prefetch_entry(place_of_id, requests[i + prefetch_distance].id);
    places[i] = place_of(requests[i].id);
    sums[places[i]].shows += requests[i].shows;
    sums[places[i]].clicks += requests[i].clicks;
  }
  return sums;
}

}  // namespace

Tensor sum_by_row(const Tensor& rows, const Tensor& terms, int64_t height) {
  const int64_t width = terms.size(1);
  Tensor sums = Tensor::zeros({height, width});
  const std::span<const int64_t> numbers = checked_rows(rows, height);
  const float* __restrict term = terms.values<float>().data();
  for (size_t i = 0; i < numbers.size(); ++i, term += width) {
    if (i + prefetch_distance < numbers.size())
      prefetch_row(sums.data<float>() + numbers[i + prefetch_distance] * width, width * int64_t{sizeof(float)});
    float* __restrict sum = sums.data<float>() + numbers[i] * width;
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) sum[j] += term[j];
  }
  return sums;
}

OwnedRows::OwnedRows(KeyedRows& table, std::span<const RowRequest> requests, PullPurpose purpose)
    : table_(table), row_of_request_(Tensor::empty({std::ssize(requests)}, int64)) {
  const RowStore& store = table.store;
  const std::span<int64_t> places = row_of_request_.values<int64_t>();
  const std::vector<RowRequest> sums = merged(requests, purpose == PullPurpose::reproducible_training, places);
  std::vector<uint64_t> ids(sums.size());
  std::ranges::transform(sums, ids.begin(), &RowRequest::id);
  const std::vector<RowStore::Slot> slots = store.find(ids);

  const int64_t width = store.width();
  vectors_.resize(1 + (purpose != PullPurpose::reading ? store.state_vectors() : 0));
  for (Tensor& vectors : vectors_) vectors = Tensor::empty({std::ssize(sums) + 1, width});
  counts_ = Tensor::empty({std::ssize(sums) + 1, 2});
  admitted_.reserve(sums.size());
  std::vector<int64_t> row_of_sum(sums.size(), INT64_MAX);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (i + prefetch_distance < sums.size()) store.prefetch_slot(slots[i + prefetch_distance]);
    const RowHeader header = slots[i] != RowStore::absent ? store.header(slots[i]) : RowHeader{};
    const auto room_of = [&](size_t vector) { return vectors_[vector].data<float>() + size() * width; };
    if (RowStore::is_row(slots[i])) {
      for (size_t vector = 0; vector < vectors_.size(); ++vector)
        copy_row(room_of(vector), store.values(slots[i]) + vector * width, width * int64_t{sizeof(float)});
    } else if (purpose != PullPurpose::reading && table.admits(header, static_cast<float>(sums[i].shows))) {
      table.write_initial_values(ids[i], room_of(0));
      for (size_t vector = 1; vector < vectors_.size(); ++vector) std::fill_n(room_of(vector), width, 0.0F);
    } else {
      waiting_.push_back({sums[i], slots[i]});
      continue;
    }
    counts_.data<float>()[2 * size()] = header.shows;
    counts_.data<float>()[2 * size() + 1] = header.clicks;
    row_of_sum[i] = size();
    Demand& admitted = admitted_.emplace_back();
    admitted.request = sums[i];
    admitted.slot = slots[i];
  }
  vectors_[0][size()].fill(0);
  counts_[size()].fill(0);
  for (int64_t& place : places) place = std::min(row_of_sum[place], size());
}

Tensor OwnedRows::for_requests(const Tensor& rows) const {
  Tensor answers = Tensor::empty({row_of_request_.numel(), rows.size(1)});
  launch(GatherRows{rows, row_of_request_, answers});
  return answers;
}

Tensor OwnedRows::sum_of(const Tensor& gradients) const {
  return sum_by_row(row_of_request_, gradients, size() + 1).slice(0, 0, size());
}

std::vector<Tensor> OwnedRows::values_and_state() const {
  std::vector<Tensor> of_admitted = vectors_;
  for (Tensor& vectors : of_admitted) vectors = vectors.slice(0, 0, size());
  return of_admitted;
}

void OwnedRows::count(RowStore::Slot slot, const RowRequest& request) {
  RowHeader& header = table_.store.header(slot);
  header.shows += static_cast<float>(request.shows);
  header.clicks += static_cast<float>(request.clicks);
  header.last_step = table_.history.steps;
  header.is_changed = 1;
  table_.store.note_change(slot);
}

void OwnedRows::commit() {
  RowStore& store = table_.store;
  constexpr int64_t most_steps = (1 << 30) - 1;
  require(table_.history.steps < most_steps, "a keyed table can take {} steps; save it, and load it anew", most_steps);
  ++table_.history.steps;
  const auto prefetch_after = [&](const std::vector<Demand>& demands, size_t i) {
    if (i + prefetch_distance >= demands.size()) return;
    const Demand& later = demands[i + prefetch_distance];
    RowStore::is_row(later.slot) ? store.prefetch_slot(later.slot) : store.prefetch_id(later.request.id);
  };
  for (size_t i = 0; i < waiting_.size(); ++i) {
    prefetch_after(waiting_, i);
    const auto& [request, slot] = waiting_[i];
    count(slot != RowStore::absent ? slot : store.add_candidate(request.id), request);
  }
  const int64_t width = store.width();
  for (size_t i = 0; i < admitted_.size(); ++i) {
    prefetch_after(admitted_, i);
    auto [request, row] = admitted_[i];
    table_.note_for_undo(request.id, row);
    // A candidate's slot is looked up again, because admitting another may have moved it.
    if (!RowStore::is_row(row))
      row = store.give_row(request.id, row == RowStore::absent ? row : store.find(request.id));
    count(row, request);
    for (size_t vector = 0; vector < vectors_.size(); ++vector)
      copy_row(store.values(row) + vector * width, vectors_[vector].data<float>() + i * width,
               width * int64_t{sizeof(float)});
  }
  table_.is_finite &= std::ranges::all_of(values_and_state(), is_finite);
}

}  // namespace paddle_dp
