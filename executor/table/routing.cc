#include "executor/table/routing.h"

#include <cstring>
#include <numeric>

#include "executor/step/exchange.h"
#include "executor/table/id_hash.h"

namespace paddle_dp {

uint64_t id_of_record(const std::byte* record) {
  uint64_t id = 0;
  std::memcpy(&id, record, sizeof id);
  return id;
}

RoutedRecords send_to_owners(const Communicator& world, const Tensor& records) {
  const int ranks = world.size();
  const int64_t bytes = records.size(1) * size_of(records.dtype());
  const auto record_at = [&](size_t i) { return records.data<std::byte>() + i * bytes; };
  Lengths sent(ranks), next(ranks);
  std::vector<uint32_t> places(records.size(0));
  for (size_t i = 0; i < places.size(); ++i) ++sent[owner_of_id(id_of_record(record_at(i)), ranks)];
  std::exclusive_scan(sent.begin(), sent.end(), next.begin(), int64_t{0});
  const Tensor sorted = Tensor::empty(records.shape(), records.dtype());
  for (size_t i = 0; i < places.size(); ++i) {
    places[i] = next[owner_of_id(id_of_record(record_at(i)), ranks)]++;
    copy_row(sorted.data<std::byte>() + places[i] * bytes, record_at(i), bytes);
  }
  ReceivedRows received = scatter_rows(world, sorted, sent);
  return {received.rows, std::move(sent), std::move(received.lengths), std::move(places)};
}

}  // namespace paddle_dp
