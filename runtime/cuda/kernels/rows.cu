#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/sorted.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp::cuda {
namespace {

template <int Bytes>
struct alignas(Bytes) Word {
  std::conditional_t<Bytes % 4 == 0, uint32_t, uint8_t> parts[Bytes % 4 == 0 ? Bytes / 4 : Bytes];
};

// Copies between the rows of `listed` and the rows of `table` that `rows` names.
template <class Unit>
struct CopyRows {
  Unit *table, *listed;
  const int64_t* rows;
  int64_t height;
  Divisor width;
  bool into_table;
  FaultReport* faults;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t row = rows[i / width];
    if (!faults->admits(row, height, FaultKind::outside_table)) {
      if (!into_table) listed[i] = {};
    } else if (into_table) {
      table[row * width + i % width] = listed[i];
    } else {
      listed[i] = table[row * width + i % width];
    }
  }
};

// Uses the widest word that the addresses and the rows' length allow.
template <int Bytes = 16>
void copy_rows(const Tensor& table, const Tensor& rows, const Tensor& listed, bool into_table, const Stream& stream) {
  const int64_t row_bytes = table.size(1) * size_of(table.dtype());
  if constexpr (Bytes > 1) {
    const uintptr_t addresses =
        reinterpret_cast<uintptr_t>(table.address()) | reinterpret_cast<uintptr_t>(listed.address());
    if ((addresses | row_bytes) % Bytes != 0) return copy_rows<Bytes / 4>(table, rows, listed, into_table, stream);
  }
  using Unit = Word<Bytes>;
  const CopyRows<Unit> copy{table.data<Unit>(), listed.data<Unit>(), rows.data<int64_t>(), table.size(0),
                            row_bytes / Bytes,  into_table,          fault_report()};
  for_each(rows.numel() * copy.width, copy, stream);
}

void gather_rows(const GatherRows& op, const Stream& stream) { copy_rows(op.table, op.rows, op.output, false, stream); }

void scatter_rows(const ScatterRows& op, const Stream& stream) {
  copy_rows(op.table, op.rows, op.values, true, stream);
}

// A lane adds one column of one group, in the order given.
template <class T>
struct SumGroups {
  Elements<T> table, weights, output;
  Elements<int64_t> rows, offsets;
  int64_t height;
  Divisor width;
  int64_t length, groups;
  FaultReport* faults;

  PADDLE_DP_PORTABLE void operator()(int64_t at) const {
    const int64_t group = at / width;
    int64_t first = offsets[group];
    int64_t last = offsets[group + 1];
    const bool starts_well = group == 0 ? first == 0 : first >= 0;
    const bool ends_well = last >= first && (group + 1 == groups ? last == length : last <= length);
    if (!starts_well || !ends_well) {
      faults->file(FaultKind::bad_offsets, starts_well ? last : first, length);
      last = first;
    }
    std::conditional_t<std::is_integral_v<T>, T, double> total = 0;
    for (; first < last; first += SumRows::terms_in_a_run) {
      T sum = 0;
      for (int64_t i = first; i < math::min(first + SumRows::terms_in_a_run, last); ++i) {
        if (!faults->admits(rows[i], height, FaultKind::outside_table)) continue;
        sum += (weights ? weights[i] : T{1}) * table[rows[i] * width + at % width];
      }
      total += sum;
    }
    output.set(at, static_cast<T>(total));
  }
};

template <class T>
void sum_rows_of(const SumRows& op, const Stream& stream) {
  for_each(op.output.numel(),
           SumGroups<T>{op.table, op.weights, op.output, op.rows, op.offsets, op.table.size(0), op.table.size(1),
                        op.rows.numel(), op.output.size(0), fault_report()},
           stream);
}

void sum_rows(const SumRows& op, const Stream& stream) {
  if (op.table.dtype() == int64) return sum_rows_of<int64_t>(op, stream);
  floating_kernel<SumRows, sum_rows_of<float>, sum_rows_of<double>>(op, stream);
}

// Neighbouring lanes read neighbouring parts of one row.
template <class T, int Width>
struct DotWithRow : Summing<T> {
  Elements<T> table, vectors, output;
  Elements<int64_t> rows;
  int64_t height, width;
  Divisor rows_a_vector;
  FaultReport* faults;

  PADDLE_DP_PORTABLE int64_t length(int64_t i) const {
    return faults->admits(rows[i], height, FaultKind::outside_table) ? width / Width : 0;
  }
  PADDLE_DP_PORTABLE T term(int64_t i, int64_t pack) const {
    const auto row = load<Width>(table, rows[i] * width + pack * Width);
    const auto vector = load<Width>(vectors, i / rows_a_vector * width + pack * Width);
    T sum = 0;
    for (int k = 0; k < Width; ++k) sum += row[k] * vector[k];
    return sum;
  }
  PADDLE_DP_PORTABLE void finish(int64_t i, T sum) const { output.set(i, sum); }
};

bool dot_rows_fits_packs(const DotRows& op) { return fit_packs(op.table.size(1), {op.table, op.vectors}); }

template <class T, int Width>
void dot_rows(const DotRows& op, const Stream& stream) {
  const DotWithRow<T, Width> dots{{},
                                  op.table,
                                  op.vectors,
                                  op.output,
                                  op.rows,
                                  op.table.size(0),
                                  op.table.size(1),
                                  op.output.size(1),
                                  fault_report()};
  fold_in_blocks(FoldSize{op.output.numel(), dots.width, Adjacent::terms}.in_packs(Width), dots, stream);
}

struct FindGroups {
  const int64_t* sorted;
  int64_t count;
  int64_t* groups;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const { groups[i] = last_at_most(sorted, count, i); }
};

void group_of_position(const GroupOfPosition& op, const Stream& stream) {
  for_each(op.output.numel(), FindGroups{op.sorted.data<int64_t>(), op.sorted.numel(), op.output.data<int64_t>()},
           stream);
}

const KernelRegistration row_kernels[] = {{DeviceKind::gpu, gather_rows},
                                          {DeviceKind::gpu, scatter_rows},
                                          {DeviceKind::gpu, group_of_position},
                                          {DeviceKind::gpu, sum_rows},
                                          PADDLE_DP_GPU_PACKED_KERNEL(DotRows, dot_rows)};

}  // namespace
}  // namespace paddle_dp::cuda
