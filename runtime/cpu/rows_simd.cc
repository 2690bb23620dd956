#include <array>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/half.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/row_access.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/sum_loop.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/rows_simd.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Asks for the rows that come about 8 KiB later, which covers the latency of memory however short a row is.
class RowPrefetcher {
 public:
  RowPrefetcher(const auto& op, int64_t end)
      : table_(op.table.template data<std::byte>()),
        rows_(op.rows.template data<int64_t>()),
        bytes_(op.table.size(1) * size_of(op.table.dtype())),
        ahead_(std::clamp<int64_t>(8192 / std::max<int64_t>(bytes_, 1), rows_ahead, 32)),
        end_(end) {}

  HWY_INLINE void at(int64_t i) const {
    if (i + ahead_ < end_) prefetch_row(table_ + rows_[i + ahead_] * bytes_, bytes_);
  }

 private:
  const std::byte* table_;
  const int64_t* rows_;
  int64_t bytes_, ahead_, end_;
};

// For float32 rows of `vectors` whole vectors, whose sum stays in registers. A large output is written past the cache,
// which spares reading it first.
template <int vectors>
void sum_groups_in_registers(const SumRows& op, int64_t first, int64_t last) {
  constexpr int64_t uncached_bytes = 4 << 20;
  const hn::FixedTag<float, HWY_LANES(float)> tag;
  constexpr int64_t lanes = HWY_LANES(float);
  const auto* rows = op.rows.data<int64_t>();
  const auto* offsets = op.offsets.data<int64_t>();
  const auto* table = op.table.data<float>();
  const auto* weights = op.weights.data<float>();
  auto* output = op.output.data<float>();
  const bool streams = (op.uncached || op.output.bytes() >= uncached_bytes) &&
                       reinterpret_cast<uintptr_t>(output) % (lanes * sizeof(float)) == 0;
  const RowPrefetcher prefetch(op, offsets[last]);
  for (int64_t group = first; group < last; ++group) {
    const int64_t end = offsets[group + 1];
    if (!streams && group + rows_ahead < last)
      prefetch_row_to_write(output + (group + rows_ahead) * vectors * lanes, vectors * lanes * sizeof(float));
    std::array<hn::Vec<decltype(tag)>, vectors> sum;
    sum.fill(hn::Set(tag, offsets[group] < end ? -0.0F : 0.0F));  // Adding to -0 changes no value.
    for (int64_t i = offsets[group]; i < end; ++i) {
      prefetch.at(i);
      const auto weight = hn::Set(tag, weights != nullptr ? weights[i] : 1);
#pragma GCC unroll 16
      for (int v = 0; v < vectors; ++v) sum[v] += weight * hn::LoadU(tag, table + (rows[i] * vectors + v) * lanes);
    }
#pragma GCC unroll 16
    for (int v = 0; v < vectors; ++v) {
      float* to = output + (group * vectors + v) * lanes;
      streams ? hn::Stream(sum[v], tag, to) : hn::StoreU(sum[v], tag, to);
    }
  }
  if (streams) hwy::FlushStream();
}

template <class T>
void add_row(const T* __restrict row, T weight, bool is_first, T* __restrict sum, int64_t width) {
  if (is_first) {
    for (int64_t j = 0; j < width; ++j) sum[j] = weight * row[j];
  } else {
    for (int64_t j = 0; j < width; ++j) sum[j] += weight * row[j];
  }
}

template <class T>
void sum_groups(const SumRows& op, int64_t first, int64_t last) {
  const DType dtype = op.table.dtype();
  const bool half = is_half(dtype);
  const bool narrows = is_half(op.output.dtype());
  const int64_t width = op.table.size(1);
  const int64_t bytes = width * size_of(dtype);
  const auto* rows = op.rows.data<int64_t>();
  const auto* offsets = op.offsets.data<int64_t>();
  const auto* table = op.table.data<std::byte>();
  const T* weights = op.weights.data<T>();
  std::vector<float> wide(half ? 2 * width : 0);  // One row, then the sum.
  const RowPrefetcher prefetch(op, offsets[last]);
  for (int64_t group = first; group < last; ++group) {
    std::byte* output = op.output.data<std::byte>() + group * width * size_of(op.output.dtype());
    auto* sum = static_cast<T*>(narrows ? static_cast<void*>(wide.data() + width) : output);
    if (offsets[group] == offsets[group + 1]) std::fill_n(sum, width, 0);
    for (int64_t i = offsets[group]; i < offsets[group + 1]; ++i) {
      prefetch.at(i);
      const void* row = table + rows[i] * bytes;
      if (half) widen(dtype, std::exchange(row, wide.data()), wide.data(), width);
      add_row(static_cast<const T*>(row), weights ? weights[i] : T{1}, i == offsets[group], sum, width);
    }
    if (narrows) narrow(dtype, wide.data() + width, output, width);
  }
}

using SumGroups = void (*)(const SumRows&, int64_t, int64_t);

SumGroups sum_groups_for(const Tensor& table) {
  const int64_t width = table.dtype() == float32 ? table.size(1) : 0;
  if (width == HWY_LANES(float)) return sum_groups_in_registers<1>;
  if (width == 2 * HWY_LANES(float)) return sum_groups_in_registers<2>;
  if (width == 4 * HWY_LANES(float)) return sum_groups_in_registers<4>;
  if (width == 8 * HWY_LANES(float)) return sum_groups_in_registers<8>;
  if (width == 16 * HWY_LANES(float)) return sum_groups_in_registers<16>;
  if (table.dtype() == int64) return sum_groups<int64_t>;
  return table.dtype() == float64 ? sum_groups<double> : sum_groups<float>;
}

// For a group of float32 or 16-bit rows that is longer than a run.
void sum_long_group(const SumRows& op, int64_t group, SumGroups sum) {
  const int64_t width = op.table.size(1);
  const int64_t end = op.offsets.data<int64_t>()[group + 1];
  std::vector<float> part(width);
  std::vector<double> totals(width);
  std::array<int64_t, 2> run{0, op.offsets.data<int64_t>()[group]};
  const SumRows one_run{op.table, op.rows, Tensor::wrap<int64_t>(run), op.weights, Tensor::wrap<float>(part)};
  while (run[1] < end) {
    run = {run[1], std::min(run[1] + SumRows::terms_in_a_run, end)};
    sum(one_run, 0, 1);
    for (int64_t j = 0; j < width; ++j) totals[j] += part[j];
  }
  std::ranges::copy(totals, part.begin());
  void* output = op.output[group].address();
  if (is_half(op.output.dtype())) return narrow(op.output.dtype(), part.data(), output, width);
  std::ranges::copy(part, static_cast<float*>(output));
}

bool ascends(std::span<const int64_t> offsets) {
  int64_t descents = 0;
  for (size_t i = 1; i < offsets.size(); ++i) descents += offsets[i] < offsets[i - 1] ? 1 : 0;
  return descents == 0;
}

void sum_rows(const SumRows& op, const Stream& /*stream*/) {
  const int64_t length = std::ssize(checked_rows(op.rows, op.table.size(0)));
  const auto offsets = op.offsets.values<const int64_t>();
  require(offsets.front() == 0 && offsets.back() == length && ascends(offsets),
          "offsets must ascend from 0 to the number of ids, {}; these run from {} to {}", length, offsets.front(),
          offsets.back());
  const SumGroups sum = sum_groups_for(op.table);
  const bool may_be_long = size_of(op.table.dtype()) < 8 && length > SumRows::terms_in_a_run;
  parallel_for(op.output.size(0), op.table.size(1), [&](int64_t first, int64_t last) {
    for (int64_t group = first; may_be_long && group < last; ++group) {
      if (offsets[group + 1] - offsets[group] <= SumRows::terms_in_a_run) continue;
      sum(op, std::exchange(first, group + 1), group);
      sum_long_group(op, group, sum);
    }
    sum(op, first, last);
  });
}

template <class T>
void dot_rows(const DotRows& op) {
  const auto rows = checked_rows(op.rows, op.table.size(0));
  const int64_t width = op.table.size(1);
  const int64_t each = op.output.size(1);
  parallel_for(op.output.size(0), each * width, [&](int64_t first, int64_t last) HWY_ATTR {
    const RowPrefetcher prefetch(op, last * each);
    for (int64_t i = first * each; i < last * each; ++i) {
      prefetch.at(i);
      const T* row = op.table.data<T>() + rows[i] * width;
      const T* vector = op.vectors.data<T>() + i / each * width;
      op.output.data<T>()[i] = sum_of<T>(width, [&](int64_t j) { return row[j] * vector[j]; });
    }
  });
}

void register_rows_kernels() {
  KernelRegistration(DeviceKind::cpu, sum_rows);
  PADDLE_DP_FLOATING_KERNEL(DotRows, dot_rows);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_rows_kernels)
#endif
