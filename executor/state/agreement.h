#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <paddle_dp/collectives.h>

// How ranks that see different files, flags or faults come to one result. Every function here is collective.
namespace paddle_dp {

/// Values by the names that messages give them.
using NamedValues = std::map<std::string, std::string>;

template <class Plain>
std::vector<Plain> value_of_each_rank(const Communicator& world, const Plain& own) {
  static_assert(std::has_unique_object_representations_v<Plain>, "padding would be sent uninitialised");
  std::vector<Plain> all(world.size(), own);
  const Tensor bytes = Tensor::wrap(all.data(), {world.size(), sizeof own}, uint8);
  all_gather(world, bytes.slice(0, world.rank(), 1), bytes);
  return all;
}

inline std::vector<int64_t> number_of_each_rank(const Communicator& world, int64_t own) {
  return value_of_each_rank(world, own);
}

/// Modulo 2^64.
template <std::integral Number>
Number sum_over_ranks(const Communicator& world, Number own) {
  static_assert(sizeof own == sizeof(int64_t));
  all_reduce(world, Tensor::wrap(&own, {1}, int64));
  return own;
}

/// The `text` that rank `root` has given.
std::string text_of_rank(const Communicator& world, std::string text, int root);

/// The ranks' texts, joined in the order of the ranks.
std::string joined_texts(const Communicator& world, std::string own);

/// The message of the lowest rank whose own is not empty, or nothing if all are empty.
std::optional<std::string> first_message(const Communicator& world, const std::string& own);

/// Call it before all ranks throw the same error. Otherwise a rank that ends early would break the collective in which
/// the others are still learning the cause.
void wait_until_all_know(const Communicator& world);

/// Runs `action`. If it throws on any rank, all throw a `FileError` with the first such rank's message.
void all_or_none(const Communicator& world, const std::function<void()>& action);

/// Throws `InvalidArgument` on all ranks, naming the value and a rank, if any of a rank's values is not rank 0's.
void require_same_on_all_ranks(const Communicator& world, const NamedValues& values);

}  // namespace paddle_dp
