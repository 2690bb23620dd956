#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// A new collective is a function in the public header, a source in algorithms/ that expresses it in the operations of
// `Backend`, and an entry in each of these two lists. No back end knows of it.
namespace paddle_dp {

enum class CallKind : uint8_t {
  barrier,
  broadcast,
  all_reduce,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  allocate,
  split,
  join,
  sparse_broadcast,
  sparse_all_reduce,
  send,
  receive,
};

/// What messages say of a kind of call, and what is checked.
struct CallTraits {
  std::array<char, 24> name;  ///< Padded with nulls.
  bool has_tensor = true;
  bool has_count = true;
  const char* root_is = nullptr;  ///< "from" or "to", if it has a root.
  bool has_op = false;
  /// Each two ranks have their own lengths, which no fingerprint can hold, and compare them before the call.
  bool has_pairwise_lengths = false;
};

inline constexpr std::array<CallTraits, 16> call_traits{{
    {.name = {"barrier"}, .has_tensor = false},
    {.name = {"broadcast"}, .root_is = "from"},
    {.name = {"all_reduce"}, .has_op = true},
    {.name = {"reduce"}, .root_is = "to", .has_op = true},
    {.name = {"reduce_scatter"}, .has_op = true},
    {.name = {"all_gather"}},
    {.name = {"gather"}, .has_count = false, .root_is = "to", .has_pairwise_lengths = true},
    {.name = {"scatter"}, .has_count = false, .root_is = "from", .has_pairwise_lengths = true},
    {.name = {"all_to_all"}, .has_pairwise_lengths = true},
    {.name = {"allocate"}},
    {.name = {"split"}, .has_tensor = false},
    {.name = {"join"}, .has_tensor = false},
    {.name = {"sparse broadcast"}, .root_is = "from"},
    {.name = {"sparse all_reduce"}, .has_op = true},
    {.name = {"send"}},
    {.name = {"receive"}},
}};

inline const CallTraits& traits_of(CallKind kind) { return call_traits.at(static_cast<size_t>(kind)); }

}  // namespace paddle_dp
