#include "executor/table/eviction.h"

#include <fmt/format.h>

#include "executor/state/agreement.h"
#include "executor/table/id_hash.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

// Orders ids by score, then by their last step, and then at random. Floats that are not negative order as their bits.
using Warmth = __uint128_t;
constexpr int warmth_bits = 96;

Warmth warmth_of(const RowHeader& header) {
  return Warmth{std::bit_cast<uint32_t>(header.score())} << 64U | Warmth{header.last_step} << 32U |
         static_cast<uint32_t>(hash_of_id(header.id()));
}

// Collective: a warmth such that the ids up to it take `bytes`, or up to `slack` more. A radix select: each round finds
// one more digit, from a histogram of the ids that share the digits before it.
Warmth warmth_that_frees(const Communicator& world, const RowStore& store, int64_t bytes, int64_t slack) {
  constexpr int digit_bits = 12;
  Warmth prefix = 0;
  for (int shift = warmth_bits - digit_bits;; shift -= digit_bits) {
    std::vector<int64_t> bytes_by_digit(1U << digit_bits);
    store.for_each([&](RowStore::Slot slot) {
      const Warmth digits = warmth_of(store.header(slot)) >> shift;
      if (digits >> digit_bits != prefix) return;
      bytes_by_digit[digits & ((1U << digit_bits) - 1)] +=
          RowStore::is_row(slot) ? store.bytes_of_row() : RowStore::bytes_of_candidate();
    });
    all_reduce(world, Tensor::wrap<int64_t>(bytes_by_digit));
    size_t digit = 0;
    while (bytes_by_digit[digit] < bytes) bytes -= bytes_by_digit[digit++];
    prefix = prefix << digit_bits | digit;
    if (shift == 0 || bytes_by_digit[digit] <= bytes + slack) return ((prefix + 1) << shift) - 1;
  }
}

}  // namespace

int64_t end_pass(const Communicator& world, KeyedRows& table, const ShrinkOptions& options) {
  require_same_on_all_ranks(world, {{"the options of shrink", fmt::format("{}/{}/{}", options.decay, options.min_score,
                                                                          options.max_unseen_passes)}});
  require(options.decay > 0 && options.decay <= 1, "shrink: the decay must be above 0 and at most 1, not {}",
          options.decay);
  require(options.min_score >= 0 && options.max_unseen_passes >= 1,
          "shrink: the lowest score cannot be {}, with {} unseen passes", options.min_score, options.max_unseen_passes);
  require(table.pulls.empty(), "shrink: a step is open; commit it first");
  KeyedRows::History& history = table.history;
  const float decay = history.decays.emplace_back(static_cast<float>(options.decay));
  if (table.undo_log) {
    table.undo_log->for_each([&](RowStore::Slot slot) { table.undo_log->header(slot).decay(decay); });
    table.undo_log->note_change_of_all();
  }
  table.store.note_change_of_all();
  history.pass_ends.push_back(history.steps);
  const int64_t last_stale_step = std::ssize(history.pass_ends) > options.max_unseen_passes
                                      ? history.pass_ends.rbegin()[options.max_unseen_passes]
                                      : -1;
  const int64_t evicted = sum_over_ranks(world, table.evict_if([&](RowStore::Slot slot) {
    RowHeader& header = table.store.header(slot);
    header.decay(decay);
    return header.score() < static_cast<float>(options.min_score) || header.last_step <= last_stale_step;
  }));
  table.watch_memory();
  history.evicted_by_shrink += evicted;
  return evicted;
}

void keep_within_limit(const Communicator& world, KeyedRows& table) {
  if (!table.options.max_bytes) return;
  const int64_t limit = *table.options.max_bytes;
  const int64_t bytes = table.size(world).bytes;
  if (bytes <= limit) return;
  const Warmth warmest = warmth_that_frees(world, table.store, bytes - limit / 10 * 9, limit / 100);
  const int64_t evicted = sum_over_ranks(
      world, table.evict_if([&](RowStore::Slot slot) { return warmth_of(table.store.header(slot)) <= warmest; }));
  if (table.history.evicted_by_limit == 0 && evicted > 0 && world.rank() == 0) {
    log_warning("a keyed table has reached its limit of {} bytes; {} of its coldest rows have gone, and more will",
                limit, evicted);
  }
  table.history.evicted_by_limit += evicted;
}

}  // namespace paddle_dp
