// cuDNN has no operation for causal attention. It recognises a graph of products and element-wise steps, and runs that
// as one flash-attention kernel. The order and the types of the steps are therefore not ours to choose: they are those
// that NVIDIA's cudnn-frontend 1.18 sends. So are the limits in `require_sound`, which the library does not check.
#include "runtime/cuda/cudnn/attention_plan.h"

#include <cmath>

namespace paddle_dp::cuda::cudnn {
namespace {

using Slot = AttentionSlot;

Shape as_shape(const AttentionProblem::FourAxes& axes) { return Shape(std::span<const int64_t>(axes)); }

class AttentionGraph {
 public:
  explicit AttentionGraph(const AttentionProblem& problem)
      : problem_(problem),
        half_(type_of(problem.dtype)),
        scores_(as_shape(problem.shapes[Slot::query]).with(3, problem.shapes[Slot::key][2])),
        rows_(scores_.with(3, 1)) {
    if (problem.is_packed) {
      query_lengths_ = integers(Slot::query_lengths, scores_[0]);
      key_lengths_ = integers(Slot::key_lengths, scores_[0]);
    }
    query_ = heads(Slot::query);
    key_offsets_ = offsets_of(Slot::key);
    keys_across_ = heads_across(Slot::key, key_offsets_);
    log_sums_ = graph_.memory(Slot::log_sums, CUDNN_DATA_FLOAT, rows_, dense_strides(rows_));
    scale_ = graph_.constant(problem.pattern.scale);
  }

  Graph forward() && {
    const Node scores = hide_by_position(hide_padding(scaled_scores()));
    const Node largest = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, floats(rows_));
    const Node powers = graph_.map(CUDNN_POINTWISE_EXP, {graph_.map(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Node sums = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, floats(rows_));
    graph_.map(CUDNN_POINTWISE_ADD, {largest, graph_.map(CUDNN_POINTWISE_LOG, {sums})}, log_sums_);
    const Node probabilities = graph_.map(CUDNN_POINTWISE_DIV, {powers, sums}, graph_.between(half_, scores_));
    const Node value = heads(Slot::value);
    graph_.multiply(probabilities, value, summed_over_keys(), heads(Slot::output));
    return std::move(graph_);
  }

  // The query's gradient is written straight from its product. That selects the deterministic kernels: the others
  // add into a float32 copy with atomics.
  Graph backward() && {
    const Node of_output = heads(Slot::output_gradient);
    const Node terms = graph_.map(CUDNN_POINTWISE_MUL, {of_output, heads(Slot::output)});
    const Node dots = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, floats(rows_));
    const Node row_dots = graph_.memory(Slot::row_dots, CUDNN_DATA_FLOAT, rows_, dense_strides(rows_));
    graph_.map(CUDNN_POINTWISE_MUL, {dots, graph_.constant(1)}, row_dots);  // The share that dropout keeps.

    const Node logs = graph_.map(CUDNN_POINTWISE_SUB, {hide_padding(scaled_scores()), log_sums_});
    const Node probabilities = graph_.map(CUDNN_POINTWISE_EXP, {hide_by_position(logs)});
    sum_over_queries(probabilities, of_output, Slot::value_gradient);

    const Node values_across = heads_across(Slot::value, offsets_of(Slot::value));
    const Node of_probabilities = graph_.multiply(of_output, values_across, summed_over_width(), floats(scores_));
    const Node centred = graph_.map(CUDNN_POINTWISE_SUB, {of_probabilities, row_dots});
    const Node of_products =
        graph_.map(CUDNN_POINTWISE_MUL, {graph_.map(CUDNN_POINTWISE_MUL, {centred, probabilities}), scale_});
    sum_over_queries(of_products, query_, Slot::key_gradient);
    const Node key = graph_.transpose(keys_across_, CUDNN_DATA_FLOAT, key_offsets_);
    graph_.multiply(of_products, key, summed_over_keys(), heads(Slot::query_gradient));
    return std::move(graph_);
  }

 private:
  Node floats(const Shape& shape) { return graph_.between(CUDNN_DATA_FLOAT, shape); }
  Node integers(int slot, int64_t count) {
    return graph_.memory(slot, CUDNN_DATA_INT32, {count, 1, 1, 1}, {1, 1, 1, 1});
  }
  Node offsets_of(int slot) {
    return problem_.is_packed ? integers(Slot::first_offsets + slot, scores_[0] + 1) : Node{};
  }
  Node heads(int slot) {
    return graph_.memory(slot, half_, as_shape(problem_.shapes.at(slot)), as_shape(problem_.strides.at(slot)),
                         offsets_of(slot));
  }
  // As [sequences, heads, width, tokens].
  Node heads_across(int slot, const Node& offsets) {
    return graph_.memory(slot, half_, transposed(as_shape(problem_.shapes.at(slot))),
                         transposed(as_shape(problem_.strides.at(slot))), offsets);
  }

  ProductSizes summed_over_width() const { return {.m = query_lengths_.descriptor, .n = key_lengths_.descriptor}; }
  ProductSizes summed_over_keys() const { return {.m = query_lengths_.descriptor, .k = key_lengths_.descriptor}; }

  Node scaled_scores() {
    return graph_.map(CUDNN_POINTWISE_MUL,
                      {graph_.multiply(query_, keys_across_, summed_over_width(), floats(scores_)), scale_});
  }

  Node keep_where(const Node& is_seen, const Node& scores) {
    return graph_.map(CUDNN_POINTWISE_BINARY_SELECT, {scores, graph_.constant(-INFINITY), is_seen});
  }

  // The query and the key of each score.
  std::pair<Node, Node> positions(const Node& scores, cudnnDataType_t type, cudnnDataType_t computed_in) {
    return {graph_.index(scores, 2, type, computed_in), graph_.index(scores, 3, type, computed_in)};
  }

  Node hide_padding(const Node& scores) {
    if (!problem_.is_packed) return scores;
    const auto [row, column] = positions(scores, CUDNN_DATA_INT32, CUDNN_DATA_INT32);
    return keep_where(
        graph_.map(CUDNN_POINTWISE_LOGICAL_AND, {graph_.map(CUDNN_POINTWISE_CMP_LT, {row, query_lengths_}),
                                                 graph_.map(CUDNN_POINTWISE_CMP_LT, {column, key_lengths_})}),
        scores);
  }

  Node hide_by_position(Node scores) {
    if (problem_.pattern.causal) {
      const auto [row, column] = positions(scores, CUDNN_DATA_INT32, CUDNN_DATA_FLOAT);
      scores = keep_where(graph_.map(CUDNN_POINTWISE_CMP_GE, {row, column}), scores);
    }
    if (problem_.pattern.window > 0) {
      const auto [row, column] = positions(scores, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT);
      const Node reach =
          graph_.map(CUDNN_POINTWISE_ADD, {column, graph_.constant(static_cast<float>(problem_.pattern.window))});
      scores = keep_where(graph_.map(CUDNN_POINTWISE_CMP_GT, {reach, row}), scores);
    }
    return scores;
  }

  // Writes transposed `weights` x `rows` to `slot`, summed over the heads of each group.
  void sum_over_queries(const Node& weights, const Node& rows, int slot) {
    const Node across = graph_.transpose(weights, half_);
    const ProductSizes sizes{.m = key_lengths_.descriptor, .k = query_lengths_.descriptor};
    const Node result = heads(slot);
    const bool is_grouped = result.shape[1] != scores_[1];
    const Node of_each_head = is_grouped ? graph_.between(half_, result.shape.with(1, scores_[1])) : result;
    graph_.multiply(across, rows, sizes, of_each_head);
    if (is_grouped) graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, of_each_head, result);
  }

  const AttentionProblem& problem_;
  cudnnDataType_t half_;
  Shape scores_, rows_;
  Graph graph_;
  Node query_lengths_, key_lengths_, query_, key_offsets_, keys_across_, log_sums_, scale_;
};

void require_sound(int architecture, const AttentionProblem& problem) {
  const auto refuse_if = [](bool holds, const char* cause) {
    if (holds) throw Refusal(cause);
  };
  const size_t version = cudnnGetVersion();
  const bool is_hopper = architecture / 10 == 9;
  refuse_if(architecture < 80, "it needs a card from sm_80 on");
  refuse_if(version < 91002, "its versions before 9.10.2 have known faults");
  for (const int slot : {Slot::query, Slot::value}) {
    const int64_t width = problem.shapes.at(slot)[3];
    refuse_if(width % 8 != 0 || width > (is_hopper ? 256 : 128),
              "it needs heads whose width is a multiple of 8, up to 128, or 256 on sm_90");
  }
  refuse_if(problem.is_packed && (architecture < 90 || architecture >= 120),
            "it cannot take packed sequences on this card");
  if (!problem.is_gradient) return;
  refuse_if(architecture >= 100 && architecture < 120, "its heuristics give no deterministic gradient on this card");
  refuse_if(version <= 91500 && !problem.is_packed && problem.shapes[Slot::key][2] % 128 != 0,
            "before version 9.15.1 its gradient needs a multiple of 128 keys");
}

}  // namespace

AttentionProblem::AttentionProblem(const Attention& op, bool of_gradient)
    : is_gradient(of_gradient), is_packed(op.packed), dtype(op.query.dtype()), pattern(op.pattern) {
  const std::array like{&op.query, &op.key, &op.value, &op.output, &op.output, &op.query, &op.key, &op.value};
  for (int slot = 0; slot < Slot::with_heads; ++slot) {
    const Tensor& x = *like.at(slot);
    const FourAxes shape{op.log_sums.size(0), x.size(1), is_packed ? op.packed.longest : x.size(2), x.size(3)};
    // An axis of size 1 may have any stride, which cuDNN would not allow.
    const auto stride = [&](int axis, int64_t by_token) {
      return slot < Slot::output && x.size(axis) > 1 ? x.strides()[axis] : by_token;
    };
    const int64_t of_token = stride(2, shape[1] * shape[3]);
    const int64_t of_head = stride(1, shape[3]);
    shapes.at(slot) = shape;
    strides.at(slot) = {stride(0, std::max(shape[2] * of_token, shape[1] * of_head)), of_head, of_token, 1};
  }
}

Plan plan_attention(const Target& target, int architecture, const AttentionProblem& problem) {
  const EngineRules rules{.compiled_at_run_time = true, .largest_workspace = int64_t{4} << 30};
  return {target, rules, [&] {
            require_sound(architecture, problem);
            return problem.is_gradient ? AttentionGraph(problem).backward() : AttentionGraph(problem).forward();
          }};
}

}  // namespace paddle_dp::cuda::cudnn
