#pragma once

#include <paddle_dp/programs/ctr/click_data.h>
#include <paddle_dp/programs/ctr/network.h>

namespace paddle_dp::models {

/// A `ClickNetwork` together with its keyed table, if the card calls for one, and what the flags ask of that table.
class TrainedNetwork : public nn::Module {
 public:
  /// Collective.
  TrainedNetwork(Job& job, const ClickFlags& flags, const ModelCard& card);

  /// The logit of a click for each sample.
  Variable operator()(const Batch& batch) const;

  /// Empty with hashed tables.
  const std::optional<nn::KeyedTable>& table() const { return table_; }
  /// Collective, after `Job::prepare`: applies `--delta`.
  void apply_deltas(const Job& job, const ModelCard& card) const;
  /// Call it once a checkpoint has been restored, if there is one.
  void before_training(const ClickData& data) const;
  /// Shrinks the table at the end of each pass over `data`, if the flags ask for that.
  Callback shrinking(const Job& job, const ClickData& data) const;
  /// Collective: writes `--save-delta`.
  void save_delta(const Job& job) const;
  /// Collective: writes `--export`.
  void export_model(const Job& job, const ModelCard& card) const;
  /// Collective: prints the table's size, and adds it to the report.
  void report(Job& job) const;

 private:
  ClickFlags flags_;
  bool uses_cvm_;
  bool has_one_id_in_each_bag_;
  ClickNetwork network_;
  std::optional<nn::KeyedTable> table_;
};

}  // namespace paddle_dp::models
