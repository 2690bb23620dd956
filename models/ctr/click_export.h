#pragma once

#include <paddle_dp/programs/ctr/network.h>

namespace paddle_dp::models {

/// In "ids" and "keys", it fills a field that has fewer values than the last axis.
inline constexpr int64_t no_id = -1;

/// Adds an axis with each key's three pieces: its high 22 bits with their sign, and then 21 bits twice. Some engines
/// narrow int64, and compare in float32.
Tensor in_pieces(const Tensor& keys);

/// A table that goes inside the file.
struct ExportedTable {
  /// int64[rows], in any order. Undefined for a hashed table, whose ids are the numbers of its rows.
  Tensor keys;
  Tensor values;
  /// [rows, 2] shows and clicks, for CVM.
  Tensor counts{};
};

/// Writes the ONNX file whose inputs `ClickModel::inputs` gives. Without a table, it takes the pooled rows.
void export_click_model(const std::filesystem::path& path, const ModelCard& card, const ClickNetwork& network,
                        const std::optional<ExportedTable>& table, Device device);

}  // namespace paddle_dp::models
