#pragma once

#include <paddle_dp/programs/ctr/encoding.h>
#include <paddle_dp/safetensors.h>

namespace paddle_dp::models {

/// All that a click model needs besides its weights. It is saved as their metadata.
struct ModelCard {
  using Metadata = decltype(Safetensors::metadata);

  /// Its key in the metadata.
  static constexpr const char* key = "click_model";
  static const std::vector<std::string> architectures;

  std::string architecture = "wide-deep";
  int64_t width = 8;
  std::vector<int64_t> hidden{64, 32};
  Schema schema;
  Encoding encoding;
  /// Of DCN-v2.
  int64_t cross_layers = 2;
  /// Whether the network also gets each field's CVM features.
  bool uses_cvm = false;

  bool is_keyed() const { return encoding.table_rows == 0; }
  /// Whether each id has a weight of its own, which is added to the logit. In a keyed table it ends the id's row.
  bool has_wide_part() const { return architecture == "wide-deep" || architecture == "deepfm"; }
  int64_t keyed_width() const { return width + (has_wide_part() ? 1 : 0); }

  Metadata metadata() const;
  /// Nothing if `metadata` has no card. Errors name `source`.
  static std::optional<ModelCard> from(const Metadata& metadata, const std::string& source);
  /// Throws unless the sizes are positive and within their limits.
  void check_sizes() const;
};

}  // namespace paddle_dp::models
