#include "models/ctr/scorer.h"

#include <paddle_dp/ops.h>

#include "executor/sync/one_thread.h"
#include "executor/table/row_pull.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

std::string table_weight() { return std::string(ClickNetwork::keyed_table) + ".weight"; }

ModelCard card_of(const ExportFile& file) {
  std::optional<ModelCard> card = ModelCard::from(file.metadata(), file.path());
  require<FileError>(card.has_value(), "{}: is not a model that train-ctr has saved", file.path().native());
  return std::move(*card);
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

std::vector<double> Scorer::probabilities(const std::vector<Sample>& samples) const {
  const NoGrad unrecorded;
  const Autocast full_precision(std::nullopt);
  const OneThread alone;
  const Batch batch = card_.encoding.batch_of(samples);
  const auto with_keyed_table = [&] {
    const Tensor &ids = batch["ids"], &offsets = batch["offsets"];
    std::shared_ptr<const ClickNetwork> network;
    const ServedRows::Found rows =
        table_->read({ids.data<uint64_t>(), static_cast<size_t>(ids.numel())}, [&] { network = network_; });
    const Tensor each = arange(ids.numel());
    return (*network)(batch, embedding_bag(rows.values, each, offsets),
                      card_.uses_cvm ? cvm_of_counts(embedding_bag(rows.counts, each, offsets)) : Tensor{});
  };
  std::vector<double> results = (table_ ? with_keyed_table() : (*network_)(batch)).value().to_vector<double>();
  std::ranges::transform(results, results.begin(), probability_of);
  return results;
}

}  // namespace paddle_dp::models
