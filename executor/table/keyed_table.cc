#include <fmt/format.h>
#include <paddle_dp/keyed_table.h>

#include "executor/state/agreement.h"
#include "executor/table/eviction.h"
#include "executor/table/row_pull.h"
#include "imperative/autograd/gradient_control.h"
#include "imperative/autograd/part_context.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

std::shared_ptr<KeyedRows> new_rows(const Communicator& world, int64_t width, uint64_t seed,
                                    const KeyedTableOptions& options) {
  require_same_on_all_ranks(world,
                            {{"a keyed table's width", std::to_string(width)},
                             {"a keyed table's has_cvm, initial_range, min_count, min_score and max_bytes",
                              fmt::format("{}/{}/{}/{}/{}", options.has_cvm, options.initial_range, options.min_count,
                                          options.min_score, options.max_bytes.value_or(0))}});
  constexpr int64_t widest = 1 << 16, largest_count = 1 << 24;
  require(width >= 1 && width <= widest, "KeyedTable: the width must be from 1 to {}, not {}", widest, width);
  require(options.initial_range >= 0 && options.initial_range <= 1e30, "KeyedTable: the initial range cannot be {}",
          options.initial_range);
  require(options.min_count >= 1 && options.min_count <= largest_count,
          "KeyedTable: min_count must be from 1 to {}, not {}", largest_count, options.min_count);
  require(options.min_score >= 0 && options.min_score <= largest_count,
          "KeyedTable: min_score must be from 0 to {}, not {}", largest_count, options.min_score);
  require(options.max_bytes.value_or(1) > 0, "KeyedTable: max_bytes must be positive, not {}",
          options.max_bytes.value_or(0));
  broadcast(world, Tensor::wrap(&seed, {1}, int64));
  return std::make_shared<KeyedRows>(world, width, seed, options);
}

RowPull& pull_of(const Variable& weight) {
  const std::vector<RowPull*>& pulls = weight.keyed_rows()->pulls;
  require(
      !pulls.empty(),
      "a keyed table is read outside its model's steps, evaluate and predict; make a PulledRows for the batch first");
  return *pulls.back();
}

Variable pulled_values(const Variable& weight) {
  RowPull& pull = pull_of(weight);
  return pull.trains() ? autograd::standing_for(weight, pull.values()) : pull.values();
}

Tensor pulled_places(const Variable& weight, const Tensor& ids) {
  const PartContext* context = PartContext::current();
  return pull_of(weight).places_of(ids, context != nullptr ? context->sample_group : 0);
}

}  // namespace

nn::KeyedTable::KeyedTable(const Communicator& world, int64_t width, Generator& rng, const KeyedTableOptions& options) {
  const ParameterOptions keyed{.sparse = true, .keyed_rows = new_rows(world, width, rng.bits(), options)};
  weight = add_parameter("weight", Tensor::empty({0, width}), keyed);
}

Variable nn::KeyedTable::operator()(const Tensor& ids) const {
  const Tensor places = pulled_places(weight, ids);  // First, while the rows may be on their way.
  return embedding(pulled_values(weight), places);
}

Variable nn::KeyedTable::operator()(const Tensor& ids, const Tensor& offsets, BagPooling pooling) const {
  const Tensor places = pulled_places(weight, ids);
  return embedding_bag(pulled_values(weight), places, offsets, {pooling});
}

Tensor nn::KeyedTable::cvm(const Tensor& ids, const Tensor& offsets) const {
  require(weight.keyed_rows()->options.has_cvm, "cvm: make the table with the option has_cvm");
  const Tensor places = pulled_places(weight, ids);
  return cvm_of_counts(embedding_bag(pull_of(weight).counts(), places, offsets));
}

int64_t nn::KeyedTable::shrink(const ShrinkOptions& options) const {
  return end_pass(weight.keyed_rows()->world, *weight.keyed_rows(), options);
}

void nn::KeyedTable::start_undo_log() const { weight.keyed_rows()->start_undo_log(); }
void nn::KeyedTable::undo() const { weight.keyed_rows()->undo(); }
void nn::KeyedTable::drop_undo_log() const { weight.keyed_rows()->undo_log.reset(); }

KeyedTableSize nn::KeyedTable::size() const { return weight.keyed_rows()->size(weight.keyed_rows()->world); }

PulledRows::PulledRows(const Communicator& world, const nn::Module& model, std::span<const Batch> parts) {
  for (const NamedTable& table : keyed_tables_of(model))
    pulls_.push_back(std::make_unique<RowPull>(world, table.rows, parts, PullPurpose::reading));
}

PulledRows::~PulledRows() = default;

}  // namespace paddle_dp
