#pragma once

#include <paddle_dp/safetensors.h>

#include "models/ctr/encoding.h"

namespace paddle_dp::models {

/// All that a click model needs besides its weights. It is saved as their metadata.
struct ModelCard {
  using Metadata = decltype(Safetensors::metadata);

  /// "wide-deep" or "deepfm".
  std::string architecture = "wide-deep";
  int64_t width = 8;
  std::vector<int64_t> hidden{64, 32};
  Schema schema;
  Encoding encoding{.table_rows = 1 << 18};

  Metadata metadata() const;
  /// Nothing if `metadata` has no card. Errors name `source`.
  static std::optional<ModelCard> from(const Metadata& metadata, const std::string& source);
  /// Throws unless the sizes are positive and within their limits.
  void check_sizes() const;
};

}  // namespace paddle_dp::models
