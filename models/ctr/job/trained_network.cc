#include <fmt/format.h>
#include <paddle_dp/collectives.h>
#include <paddle_dp/model_file.h>
#include <paddle_dp/programs/ctr/trained_network.h>
#include <paddle_dp/programs/fingerprint.h>

#include "executor/state/agreement.h"
#include "executor/table/keyed_rows.h"
#include "models/ctr/click_export.h"
#include "models/ctr/scorer.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// Collective.
ExportedTable whole_table(const Communicator& world, const RowStore& store) {
  std::vector<int64_t> keys;
  std::vector<float> values, counts;
  for (RowStore::Slot row = 0; row < store.rows(); ++row) {
    const RowHeader& header = store.header(row);
    keys.push_back(static_cast<int64_t>(header.id()));
    values.insert(values.end(), store.values(row), store.values(row) + store.width());
    counts.insert(counts.end(), {header.shows, header.clicks});
  }
  return {all_gather(world, Tensor::from(keys)), all_gather(world, Tensor::from(values, {store.rows(), store.width()})),
          all_gather(world, Tensor::from(counts, {store.rows(), 2}))};
}

}  // namespace

TrainedNetwork::TrainedNetwork(Job& job, const ClickFlags& flags, const ModelCard& card)
    : flags_(flags),
      uses_cvm_(card.uses_cvm),
      has_one_id_in_each_bag_(card.schema.format == LogFormat::csv && !card.schema.find(Role::lists) &&
                              !card.schema.find(Role::time)),
      network_(add_module("", ClickNetwork(card, job.rng()))) {
  require(card.is_keyed() || flags.keyed_flag().empty(), "{} needs the keyed table, and this model's tables are hashed",
          flags.keyed_flag());
  require(card.is_keyed() || flags.export_table != "outside", "--export-table outside needs the keyed table");
  require(flags.export_table == "auto" || job.first_rank_writes(job.flags().export_to),
          "--export-table needs --export");
  if (!card.is_keyed()) return;
  const std::string& optimizer = job.flags().optimizer;
  require(optimizer != "lamb" && optimizer != "lars",
          "--optimizer {} needs a whole table on one rank; give --table-rows, or another optimizer", optimizer);
  require(flags.deltas.empty() || (!job.flags().init.empty() && job.flags().continue_from.empty()),
          "--delta needs the model that it follows as --init, and no --continue-from");
  const Job::Paths deltas(flags.deltas.begin(), flags.deltas.end());
  job.spares("--delta", deltas);
  if (!job.flags().init.empty()) job.fix("--delta", deltas.empty() ? "not given" : fingerprint_of_files(deltas));
  require(flags.save_delta.empty() || job.learns_or_resumes(),
          "--save-delta would hold no changes, as nothing is trained");
  KeyedTableOptions options = flags.table_options();
  options.has_cvm = card.uses_cvm;
  Generator rng = job.rng().fork(1);
  table_ = add_module(ClickNetwork::keyed_table, nn::KeyedTable(job.world(), card.keyed_width(), rng, options));
  job.fix("--min-count", std::to_string(options.min_count));
  job.fix("--min-score", fmt::to_string(options.min_score));
  const std::optional<ShrinkOptions> shrink = flags.shrink_options();
  job.fix("shrinking", shrink ? fmt::format("every {}, decay {}, score {}, unseen {}",
                                            flags.shrink_every ? std::to_string(*flags.shrink_every) : "epoch",
                                            shrink->decay, shrink->min_score, shrink->max_unseen_passes)
                              : "off");
  if (!job.learns_or_resumes() || flags.data.empty()) return;
  job.say(fmt::format(
      "an id gets its row at appearance {}{}; {}; {}", options.min_count,
      options.min_score > 0 ? fmt::format(" and score {}", options.min_score) : "",
      flags.table_mib ? fmt::format("the table may take {} MiB", *flags.table_mib) : "the table has no limit",
      shrink ? "it shrinks after each pass" : "it does not shrink"));
}

Variable TrainedNetwork::operator()(const Batch& batch) const {
  if (!table_) return network_(batch);
  const Tensor &ids = batch["ids"], &offsets = batch["offsets"];
  return network_(batch, has_one_id_in_each_bag_ ? (*table_)(ids) : (*table_)(ids, offsets),
                  uses_cvm_ ? table_->cvm(ids, offsets) : Tensor{});
}

void TrainedNetwork::apply_deltas(const Job& job, const ModelCard& card) const {
  if (job.start().is_restored) return;  // The checkpoint has them.
  for (const std::string& delta : flags_.deltas) {
    all_or_none(job.world(), [&] { require_delta_of(card, ExportFile(delta, job.key())); });
    load_model(job.world(), *this, delta, job.key());
  }
}

void TrainedNetwork::before_training(const ClickData& data) const {
  if (!table_) return;
  require(
      flags_.save_delta.empty() || table_->weight.keyed_rows()->history.exported_digest != 0,
      "--save-delta holds the changes since the model that a run has started from, and this run began with no rows; "
      "start one with --init or --continue-from");
  if (!data.chooses_length) table_->drop_undo_log();  // A resumed run may have had one.
}

// After a step and not after an epoch, so that the checkpoint of that step has the shrunken table.
Callback TrainedNetwork::shrinking(const Job& job, const ClickData& data) const {
  const std::optional<ShrinkOptions> options = flags_.shrink_options();
  if (!options) return {};
  const int64_t steps = flags_.shrink_every.value_or(data.training ? data.training->steps_per_epoch() : 0);
  return {.after_step = [this, &job, &data, options, steps](const Trainer& trainer, const StepResult& /*step*/) {
    const int64_t step = trainer.parallel().steps_taken();
    if (steps > 0 ? step % steps != 0 : !data.piped_training->has_ended()) return;
    const int64_t evicted = table_->shrink(*options);
    job.say(
        fmt::format("after step {}, shrinking has evicted {} rows and left {}", step, evicted, table_->size().rows));
  }};
}

void TrainedNetwork::save_delta(const Job& job) const {
  if (job.first_rank_writes(flags_.save_delta))
    paddle_dp::save_delta(job.world(), *this, flags_.save_delta, job.saved_metadata(), job.key());
}

void TrainedNetwork::export_model(const Job& job, const ModelCard& card) const {
  if (!job.first_rank_writes(job.flags().export_to)) return;
  constexpr int64_t small_table = 256 << 20;
  std::optional<ExportedTable> inside;
  if (table_) {
    const bool is_small = table_->size().rows * RowStore::record_bytes(card.keyed_width(), 0) <= small_table;
    if (flags_.export_table == "auto" ? is_small : flags_.export_table == "inside")
      inside = whole_table(job.world(), table_->weight.keyed_rows()->store);
    if (!inside) job.say("the exported model takes the table's rows as an input; ClickModel gives them, from --save");
  }
  job.export_model(*this, [&](const std::filesystem::path& path) {
    if (!table_) inside = {.values = network_.hashed_rows()};
    export_click_model(path, card, network_, inside, job.world().device());
  });
}

void TrainedNetwork::report(Job& job) const {
  if (!table_) return;
  const KeyedTableSize size = table_->size();
  std::string line =
      fmt::format("the table has {} rows in {:.1f} MiB", size.rows, static_cast<double>(size.bytes) / (1 << 20));
  if (size.candidates > 0) line += fmt::format("; {} more ids are counted, and have no row", size.candidates);
  if (flags_.shrink_options()) line += fmt::format("; shrinking has evicted {} rows", size.evicted_by_shrink);
  if (flags_.table_mib) line += fmt::format("; --table-memory has evicted {} rows", size.evicted_by_limit);
  job.say(line);
  job.add_to_report("table_rows", fmt::format("[{}]", fmt::join(size.rows_of_ranks, ",")));
  job.add_to_report(
      "table", fmt::format(R"({{"bytes":{},"candidates":{},"evicted_by_shrink":{},"evicted_by_limit":{}}})", size.bytes,
                           size.candidates, size.evicted_by_shrink, size.evicted_by_limit));
}

}  // namespace paddle_dp::models
