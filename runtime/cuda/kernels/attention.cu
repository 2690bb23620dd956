#include "runtime/cuda/kernels/attention.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/attention_loops.h"

namespace paddle_dp::cuda {
namespace {

struct SequenceTable {
  const int32_t *query_starts, *key_starts;
  int32_t* table;
  int64_t sequences;
  Divisor columns;
  SequenceRows rows;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const SequenceRow row = rows[i / columns];
    const int32_t* starts = row.of_keys ? key_starts : query_starts;
    const int32_t start = starts[math::min(i % columns, sequences)];
    const int32_t end = starts[math::min(i % columns + 1, sequences)];
    table[i] = row.token_stride > 0 ? start * row.token_stride : end - start;
  }
};

}  // namespace

void run_directly(const Attention& op, const Stream& stream) {
  const AttentionLoops<Elements<float>> loops(op);
  for_each(loops.rows, loops, stream);
}

void run_directly(const AttentionGradient& op, const Stream& stream) {
  const AttentionGradientLoops<Elements<float>> loops(op);
  for_each(loops.rows, loops, stream);
}

void fill_sequence_table(const PackedSequences& packed, const SequenceRows& rows, const Tensor& table,
                         const Stream& stream) {
  const SequenceTable fill{packed.query_starts.data<int32_t>(),
                           packed.key_starts.data<int32_t>(),
                           table.data<int32_t>(),
                           packed.query_starts.numel() - 1,
                           table.size(1),
                           rows};
  for_each(table.numel(), fill, stream);
}

}  // namespace paddle_dp::cuda
