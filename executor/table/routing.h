#pragma once

#include <paddle_dp/collectives.h>

namespace paddle_dp {

/// What has become of some records that have gone to the owners of their ids.
struct RoutedRecords {
  /// Those that this rank owns, by the rank that has sent them, and then in their order there.
  Tensor received;
  /// How many have gone to each rank, and come from each.
  Lengths sent_lengths, received_lengths;
  /// For each record that this rank has given: its place among all that it has sent.
  std::vector<uint32_t> places;
};

/// Collective. Each row of the CPU matrix `records` starts with the 8 bytes of an id.
RoutedRecords send_to_owners(const Communicator& world, const Tensor& records);

uint64_t id_of_record(const std::byte* record);

}  // namespace paddle_dp
