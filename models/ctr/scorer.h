#pragma once

#include <cmath>

#include <paddle_dp/programs/ctr/network.h>

#include "executor/table/served_rows.h"

namespace paddle_dp::models {

/// Scores parsed samples with a saved model. It keeps the promises of `ClickModel`.
class Scorer {
 public:
  Scorer(const std::filesystem::path& base, const std::optional<EncryptionKey>& key);

  /// No delta changes it.
  const ModelCard& card() const { return card_; }
  void apply_delta(const std::filesystem::path& path);
  std::vector<double> probabilities(const std::vector<Sample>& samples) const;
  NamedTensors inputs_of_export(const std::vector<Sample>& samples) const;

 private:
  struct Pooled {
    std::shared_ptr<const ClickNetwork> network;  // The one that goes with these rows.
    Tensor rows, cvm;
  };
  Pooled pool_keyed_rows(const Batch& batch) const;
  ClickNetwork network_of(const Safetensors& dense, const std::string& source) const;

  std::optional<EncryptionKey> key_;
  ModelCard card_;
  std::optional<ServedRows> table_;
  std::shared_ptr<const ClickNetwork> network_;  // With a table, that one's lock guards it.
  std::mutex applying_;
};

/// Throws `FileError` unless `delta` is a delta of the model that `card` describes.
void require_delta_of(const ModelCard& card, const ExportFile& delta);

inline double probability_of(double logit) { return 1 / (1 + std::exp(-logit)); }

}  // namespace paddle_dp::models
