#include "models/ctr/click_export.h"

#include <bit>
#include <set>

#include <nlohmann/json.hpp>
#include <paddle_dp/onnx.h>
#include <paddle_dp/ops.h>

#include "executor/table/row_pull.h"
#include "models/ctr/exported_numbers.h"

namespace paddle_dp::models {
namespace {

// With sorted keys, and a last row of zeros for the ids that have none.
ExportedTable ready_for_lookups(ExportedTable table, Device device) {
  if (table.keys) {
    const Sorted order = sort(table.keys);
    table = {order.values.value(), embedding(table.values, order.indices).value(),
             embedding(table.counts, order.indices).value()};
  }
  const auto with_last = [&](const Tensor& rows) { return rows ? pad(rows, {0, 0, 0, 1}).value().to(device) : rows; };
  return {table.keys ? in_pieces(pad(table.keys, {0, 1}, {.value = INT64_MAX}).value()).to(int32).to(device) : Tensor{},
          with_last(table.values), with_last(table.counts)};
}

// ONNX has no hash map among its standard ops, so this is a binary search with all its steps written out.
Tensor rows_of_keys(const Tensor& sorted, const Tensor& keys) {
  const int64_t last = sorted.size(0) - 1;
  const Tensor weights = Tensor::from<float>({4, 2, 1}).to(keys.device());
  // Its sign says whether the key in each of these rows is smaller or larger.
  const auto order = [&](const Variable& rows) {
    return sum(sign(cast(embedding(sorted, rows.value()), float32) - keys.to(float32)) * weights, -1);
  };
  Variable smaller = sum(keys, -1) * 0;  // So many keys are known to be smaller.
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(last))); step > 0; step /= 2) {
    const Variable tried = minimum(smaller + (step - 1), last);
    smaller = where(less(order(tried), 0), tried + 1, smaller);
  }
  return where(equal(order(smaller), 0), smaller, last).value();
}

std::string names_of(const Schema& schema, bool (*is_wanted)(const Column&)) {
  std::set<std::string> names;
  for (const Column& column : schema.columns) {
    if (is_wanted(column)) names.insert(column.name);
  }
  return nlohmann::json(names).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::map<std::string, std::string> metadata_of(const ModelCard& card) {
  return {{ModelCard::key, card.metadata().at(ModelCard::key)},
          {"fields", names_of(card.schema, [](const Column& column) { return column.has_ids(); })},
          {"numbers",
           names_of(card.schema, [](const Column& c) { return c.role == Role::numbers || c.role == Role::time; })}};
}

}  // namespace

Tensor in_pieces(const Tensor& keys) {
  constexpr int bits = 21;
  constexpr int64_t mask = (1 << bits) - 1;
  std::vector<int64_t> pieces;
  for (const int64_t key : keys.to_vector<int64_t>())
    pieces.insert(pieces.end(), {key >> 2 * bits, (key >> bits) & mask, key & mask});
  Shape shape = keys.shape();
  shape.push_back(3);
  return Tensor::from(pieces, shape);
}

void export_click_model(const std::filesystem::path& path, const ModelCard& card, const ClickNetwork& network,
                        const std::optional<ExportedTable>& table, Device device) {
  const Encoding& encoding = card.encoding;
  const int64_t fields = card.schema.fields, numbers = card.schema.numbers;
  std::vector<onnx::Input> inputs;
  const auto add_input = [&](const char* name, const Shape& shape, DType dtype) {
    inputs.push_back({name, Tensor::zeros(shape, dtype, device)});
  };
  if (fields > 0 && table) {
    table->keys ? add_input("keys", {1, fields, 1, 3}, int64) : add_input("ids", {1, fields, 1}, int64);
    inputs.back().dynamic_axes[2] = "values";
  }
  if (fields > 0 && !table) add_input("rows", {1, fields, card.keyed_width()}, float32);
  if (fields > 0 && !table && card.uses_cvm) add_input("cvm", {1, fields, 2}, float32);
  if (numbers > 0) add_input("numbers", {1, numbers}, float32);
  if (needs_remainders(encoding)) add_input("remainders", {1, numbers}, float32);
  if (!encoding.tasks.empty()) add_input("tasks", {1}, int64);
  const ExportedTable lookups = table ? ready_for_lookups(*table, device) : ExportedTable{};

  const auto probability = [&](const std::vector<Tensor>& given) {
    const int64_t samples = given[0].size(0);
    Batch batch{{{"numbers", Tensor::zeros({samples, 0}, float32, device)},
                 {"rows", Tensor::zeros({samples, 0, card.keyed_width()}, float32, device)}},
                arange(samples)};
    for (size_t i = 0; i < inputs.size(); ++i) batch.fields[inputs[i].name] = given[i];
    if (numbers > 0)
      batch.fields["numbers"] = standardised_in_ops(encoding, {batch["numbers"], batch.fields["remainders"]});
    if (fields > 0 && table) {
      const Tensor rows = lookups.keys
                              ? rows_of_keys(lookups.keys, batch["keys"])
                              : where(equal(batch["ids"], no_id), lookups.values.size(0) - 1, batch["ids"]).value();
      batch.fields["rows"] = sum(embedding(lookups.values, rows), 2).value();
      if (card.uses_cvm) batch.fields["cvm"] = cvm_of_counts(reshape(sum(embedding(lookups.counts, rows), 2), {-1, 2}));
    }
    return std::vector{sigmoid(network(batch, reshape(batch["rows"], {-1, card.keyed_width()}), batch.fields["cvm"]))};
  };
  onnx::export_function(path, inputs, probability, {.outputs = {"probability"}, .metadata = metadata_of(card)});
}

}  // namespace paddle_dp::models
