#pragma once

#include <deque>

#include "executor/shards/flat_weights.h"
#include "executor/step/exchange.h"
#include "runtime/core/lazy_tensor.h"

// ZeRO stage 3 (Rajbhandari and others, 2020), without hooks in the model. A sharded weight is a lazy tensor. When a
// kernel reads one, its block is all-gathered, and the block before it is freed. What backward has saved is that lazy
// tensor, so backward gathers again in the same way. The weights stay sharded when their `DataParallel` is gone.
namespace paddle_dp {

/// The sharded weights of one model, on one rank.
class ShardedWeights : public std::enable_shared_from_this<ShardedWeights> {
 public:
  /// A block has a buffer for each kind of weight in it, such as frozen and trained ones.
  struct Buffer {
    FlatWeights weights;
    int block;
    std::unique_ptr<Service> gathering;
  };

  /// Collective.
  ShardedWeights(const Communicator& programs_world, const Communicator& world, bool has_copy_on_each_host);

  /// Collective: adds a buffer of zeros, and returns a lazy tensor for each member.
  std::vector<Tensor> add_buffer(int block, const std::vector<FlatWeights::Member>& members, DType dtype);

  const ShardGroups& groups() const { return groups_; }
  const FlatWeights& buffer(size_t index) const { return buffers_[index].weights; }
  /// Where the ranks meet outside a step.
  StepExchange& exchange() { return exchange_; }

  /// All of a buffer, which is gathered unless it is at hand. `reader` is a member's name, for messages.
  Tensor whole_buffer(size_t index, DType dtype, const std::string& reader);
  /// Collective: a barrier where steps begin too, so that a rank which comes alone gets an error, and does not wait.
  void meet_between_steps() const { barrier(world_); }
  /// Collective, after any change to the weights. No rank reads the new ones before.
  void end_change();

 private:
  using Form = std::pair<size_t, DType>;  // A buffer, and the type in which it is gathered.
  struct Gathered {
    FlatWeights::Gathering gathering;
    bool is_in_use = false;
  };

  void start_gathering(StepExchange& exchange, const Form& form);
  void free_gathered();

  Communicator world_;
  ShardGroups groups_;
  StepExchange exchange_;
  std::deque<Buffer> buffers_;
  std::map<Form, Gathered> gathered_;  // The current block's buffers, and the one that is expected next.
  // The last two that have come into use, and what has followed each such pair before. Two tell forward from backward.
  std::array<std::optional<Form>, 2> recent_;
  std::map<decltype(recent_), Form> successors_;
};

/// The source of one sharded weight's lazy tensor.
class ShardedWeight final : public TensorSource {
 public:
  ShardedWeight(std::shared_ptr<ShardedWeights> weights, size_t buffer, size_t member)
      : weights_(std::move(weights)), buffer_(buffer), member_(member) {}

  /// Null unless `tensor` is a sharded weight, or a view of one.
  static const ShardedWeight* of(const Tensor& tensor) { return dynamic_cast<ShardedWeight*>(source_of(tensor)); }

  ShardedWeights& weights() const { return *weights_; }
  size_t buffer_index() const { return buffer_; }
  size_t member_index() const { return member_; }
  const FlatWeights& buffer() const { return weights_->buffer(buffer_); }
  /// What this rank updates and checkpoints.
  SlicedValues own() const { return {buffer().own_slice(member_), buffer().own_values(member_)}; }

  Tensor fetch(Range elements, LazyUse use, DType wanted) override;
  /// Collective.
  bool overwrite(const Tensor& values) override;

 private:
  std::shared_ptr<ShardedWeights> weights_;
  size_t buffer_, member_;
};

/// The values that this rank answers for: all of them, or its slice of a sharded weight.
Tensor own_values_of(const Tensor& tensor);

}  // namespace paddle_dp
