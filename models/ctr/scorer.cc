#include "models/ctr/scorer.h"

#include <paddle_dp/ops.h>

#include "executor/sync/one_thread.h"
#include "executor/table/row_pull.h"
#include "models/ctr/click_export.h"
#include "models/ctr/exported_numbers.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

std::string table_weight() { return std::string(ClickNetwork::keyed_table) + ".weight"; }

ModelCard card_of(const ExportFile& file) {
  std::optional<ModelCard> card = ModelCard::from(file.metadata(), file.path());
  require<FileError>(card.has_value(), "{}: is not a model that train-ctr has saved", file.path().native());
  return std::move(*card);
}

Tensor padded_bags(const Tensor& ids, const Tensor& offsets, int64_t samples, int64_t fields) {
  const std::span<const int64_t> starts = offsets.values<int64_t>();
  int64_t longest = 1;
  for (int64_t bag = 0; bag < samples * fields; ++bag) longest = std::max(longest, starts[bag + 1] - starts[bag]);
  Tensor padded = Tensor::full({samples, fields, longest}, no_id, int64);
  for (int64_t bag = 0; bag < samples * fields; ++bag)
    std::copy(ids.data<int64_t>() + starts[bag], ids.data<int64_t>() + starts[bag + 1],
              padded.data<int64_t>() + bag * longest);
  return padded;
}

}  // namespace

void require_delta_of(const ModelCard& card, const ExportFile& delta) {
  require<FileError>(delta.is_delta(), "{}: is a whole model, where a delta from --save-delta is expected",
                     delta.path().native());
  require<FileError>(card_of(delta).metadata() == card.metadata(), "{}: is a delta of another model",
                     delta.path().native());
}

Scorer::Scorer(const std::filesystem::path& base, const std::optional<EncryptionKey>& key) : key_(key) {
  const ExportFile file(base, key_);
  require<FileError>(!file.is_delta(), "{}: is a delta; load its base first, and then apply it", base.native());
  card_ = card_of(file);
  network_ = std::make_shared<const ClickNetwork>(network_of(file.read_dense(), base));
  if (!card_.is_keyed()) return;
  file.require_fits(table_weight(), card_.keyed_width(), 0);
  table_.emplace(file, table_weight());
}

ClickNetwork Scorer::network_of(const Safetensors& dense, const std::string& source) const try {
  ClickNetwork network(card_, Generator(0));
  network.load_state(dense.tensors);
  return network;
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", source, error.what());
}

void Scorer::apply_delta(const std::filesystem::path& path) {
  const std::scoped_lock lock(applying_);
  const ExportFile delta(path, key_);
  require_delta_of(card_, delta);
  require<FileError>(table_.has_value(), "{}: a model with hashed tables takes no deltas", path.native());
  auto network = std::make_shared<const ClickNetwork>(network_of(delta.read_dense(), path));
  table_->apply(delta, [&] { network_.swap(network); });
}

Scorer::Pooled Scorer::pool_keyed_rows(const Batch& batch) const {
  const Tensor &ids = batch["ids"], &offsets = batch["offsets"];
  Pooled pooled;
  const ServedRows::Found found =
      table_->read({ids.data<uint64_t>(), static_cast<size_t>(ids.numel())}, [&] { pooled.network = network_; });
  const Tensor each = arange(ids.numel());
  pooled.rows = embedding_bag(found.values, each, offsets).value();
  if (card_.uses_cvm) pooled.cvm = cvm_of_counts(embedding_bag(found.counts, each, offsets));
  return pooled;
}

NamedTensors Scorer::inputs_of_export(const std::vector<Sample>& samples) const {
  const OneThread alone;
  const Batch batch = card_.encoding.batch_of(samples);
  const int64_t count = batch.size(), fields = card_.schema.fields;
  std::vector<double> numbers;
  for (const Sample& sample : samples) numbers.insert(numbers.end(), sample.numbers.begin(), sample.numbers.end());
  const SplitNumbers split = split_numbers(numbers, {count, card_.schema.numbers});
  NamedTensors inputs{{"ids", padded_bags(batch["ids"], batch["offsets"], count, fields)},
                      {"numbers", split.rounded},
                      {"remainders", split.remainders},
                      {"tasks", batch["tasks"]}};
  if (!table_) return inputs;
  inputs["keys"] = in_pieces(inputs.extract("ids").mapped());
  const Pooled pooled = pool_keyed_rows(batch);
  inputs["rows"] = pooled.rows.reshape({count, fields, card_.keyed_width()});
  if (pooled.cvm) inputs["cvm"] = pooled.cvm.reshape({count, fields, 2});
  return inputs;
}

std::vector<double> Scorer::probabilities(const std::vector<Sample>& samples) const {
  const NoGrad unrecorded;
  const Autocast full_precision(std::nullopt);
  const OneThread alone;
  const Batch batch = card_.encoding.batch_of(samples);
  const auto with_keyed_table = [&] {
    const Pooled pooled = pool_keyed_rows(batch);
    return (*pooled.network)(batch, pooled.rows, pooled.cvm);
  };
  std::vector<double> results = (table_ ? with_keyed_table() : (*network_)(batch)).value().to_vector<double>();
  std::ranges::transform(results, results.begin(), probability_of);
  return results;
}

}  // namespace paddle_dp::models
