#pragma once

#include <paddle_dp/kernel.h>

// Primitives on the rows of contiguous [height, width] tables. Indices are contiguous int64. A kernel that meets an
// index outside its table reports it as `fail_outside_table` does; on a card that happens at the next wait.
namespace paddle_dp {

[[noreturn]] void fail_outside_table(int64_t row, int64_t height);

/// output[i] = table[rows[i]], for any type.
struct GatherRows {
  static constexpr std::string_view name = "gather_rows";
  Tensor table, rows, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.table), reads(self.rows), writes(self.output);
  }
};

/// table[rows[i]] = values[i], for any type. The rows are distinct, and the others stay as they are.
struct ScatterRows {
  static constexpr std::string_view name = "scatter_rows";
  Tensor values, rows, table;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.values), reads(self.rows), writes(self.table);
  }
};

/// table[rows[i]] += values[i] for each i below count[0], for a floating type. Those rows are distinct and valid.
struct AddToRows {
  static constexpr std::string_view name = "add_to_rows";
  Tensor values, rows, count, table;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.values), reads(self.rows), reads(self.count), writes(self.table);
  }
};

/// output[g] = the sum of weights[i] * table[rows[i]] for i from offsets[g] up to offsets[g + 1].
/// Offsets must ascend from 0 to the number of rows. The table and output have one type, which is floating or int64;
/// 16-bit ones are summed in float32. The weights are optional, and have the type that is summed in.
/// The terms are added in their order, in runs of `terms_in_a_run`. The runs' sums are added in float64.
struct SumRows {
  static constexpr std::string_view name = "sum_rows";
  static constexpr int64_t terms_in_a_run = 256;
  Tensor table, rows, offsets, weights, output;
  /// A hint that the output should be written past the cache, however short it is.
  bool uncached = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.table), reads(self.rows), reads(self.offsets), reads(self.weights), writes(self.output);
  }
  auto numbers() const { return std::tuple(uncached); }
};

/// output[g][j] = the dot product of vectors[g] and table[rows[g * n + j]], where `output` has n columns. The tensors
/// are all float32 or all float64.
struct DotRows {
  static constexpr std::string_view name = "dot_rows";
  Tensor table, rows, vectors, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.table), reads(self.rows), reads(self.vectors), writes(self.output);
  }
};

/// Sorts n row numbers into g groups of equal ones. `order`[n] gets their positions, stably sorted by row;
/// the first g of `distinct`[n] each group's row; the first g of `offsets`[n + 1] where each group starts in
/// `order`, and all its others n; and `count`[1] gets g. The rest of `distinct` is unspecified.
struct GroupRows {
  static constexpr std::string_view name = "group_rows";
  Tensor rows;
  int64_t height = 0;
  Tensor order, distinct, offsets, count;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.rows), writes(self.order), writes(self.distinct), writes(self.offsets), writes(self.count);
  }
  auto numbers() const { return std::tuple(height); }
};

/// output[i] = the last g with sorted[g] <= i: given offsets, the group of each position.
struct GroupOfPosition {
  static constexpr std::string_view name = "group_of_position";
  Tensor sorted, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.sorted), writes(self.output); }
};

/// `tensor` as a contiguous [size(0), the rest] table.
Tensor as_table(const Tensor& tensor);

}  // namespace paddle_dp
