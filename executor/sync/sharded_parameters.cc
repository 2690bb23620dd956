// ZeRO stage 3; shards/sharded_weights.h has the weights' side. Backward writes a block's gradients into a buffer that
// exists only until they are all there. They are then reduce-scattered, so a rank keeps, and updates, just one slice.
#include "collectives/core/group_facts.h"
#include "collectives/core/lengths.h"
#include "executor/data/sample_groups.h"
#include "executor/shards/sharded_weights.h"
#include "executor/shards/slice_sum.h"
#include "executor/sync/strategies.h"
#include "runtime/base/log.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

const ShardedWeight& weight_of(const SyncedParameter& member) { return *ShardedWeight::of(member.variable.value()); }

// The gradients of the trained members of one `FlatWeights`.
struct BlockGradients {
  const FlatWeights& weights() const { return weight_of(*members[0]).buffer(); }
  int64_t start_of(const SyncedParameter& member) const {
    return weights().member(weight_of(member).member_index()).start;
  }
  Tensor view(const Tensor& whole, const SyncedParameter& member) const {
    return whole.slice(0, start_of(member), member.variable.numel()).reshape(member.variable.shape());
  }
  Tensor new_buffer() const {
    return Tensor::empty({total_of(weights().slices())}, weights().dtype(), weights().groups().all.device());
  }

  void open() {
    if (buffer) return;
    buffer = new_buffer();
    for (const SyncedParameter* member : members) member->control->collect_into(view(buffer, *member));
  }

  Tensor close() {
    ready = 0;
    for (const SyncedParameter* member : members) member->control->collect_into({});
    return std::exchange(buffer, {});
  }

  // Takes the members' gradients away. Only the negative zero leaves every term as it is, so it fills the rest.
  Tensor take() {
    open();
    int64_t done = 0;
    const auto fill_up_to = [&](int64_t end) {
      if (end > done) buffer.slice(0, done, end - done).fill(-0.0);
    };
    for (SyncedParameter* member : members) {
      const Tensor gradient = autograd::dense_gradient(member->take_gradient());
      if (!gradient) continue;
      member->step.form = GradientForm::dense;
      view(buffer, *member).copy_from(gradient);
      fill_up_to(start_of(*member));
      done = start_of(*member) + gradient.numel();
    }
    fill_up_to(buffer.numel());
    return close();
  }

  ParameterSync::Members members;  // In the order of their places.
  std::unique_ptr<SliceSum> sum;
  std::unique_ptr<Service> summing;
  Tensor buffer, total;
  size_t ready = 0;  // Members whose gradients this backward has finished.
};

class ShardedParameters : public ParameterSync {
 public:
  ShardedParameters(const SyncContext& context, Members parameters) : ParameterSync(context, std::move(parameters)) {
    std::map<std::pair<uint64_t, size_t>, Members> by_buffer;
    for (SyncedParameter* member : members()) {
      const ShardedWeight& weight = weight_of(*member);
      member->slice = weight.own().slice;
      by_buffer[{id_of(weight.buffer().groups().all), weight.buffer_index()}].push_back(member);
    }
    for (auto& [place, of_buffer] : by_buffer) {
      std::ranges::sort(of_buffer, {}, [](const SyncedParameter* member) { return weight_of(*member).member_index(); });
      add_block(of_buffer, service_id({place.first, place.second, id_of(world())}));
    }
  }

  ~ShardedParameters() override {
    std::ranges::for_each(hooks_, &HookHandle::remove);
    for (BlockGradients& block : blocks_) block.close();
    for (const SyncedParameter* member : members()) member->control->on_lack_of_buffer(nullptr);
  }

  void begin_backward(int group, bool is_last_of_group) override { backward_ = {group, is_last_of_group ? 1 : 0}; }
  void end_backward() override { send_the_rest(*std::exchange(backward_, {})); }

  // Gradients are left only if they have come in another way, as those of several loss terms do.
  void end_group() override {
    const int groups = std::max(context().plan.groups, 1);
    const int64_t group = groups_of_rank(groups, world().rank(), world().size()).first + ended_groups_++;
    send_the_rest({static_cast<int32_t>(group), 1});
  }

  void await_peers() override { context().exchange.finish({}); }

  void reduce(bool whole) override {
    for (BlockGradients& block : blocks_) {
      block.total = block.sum->finish();
      const Tensor all = whole ? gathered_total(block) : Tensor{};
      for (SyncedParameter* member : block.members) {
        member->step.has_whole_sum = whole;
        member->step.sum = whole ? block.view(all, *member)
                                 : block.weights().part_of_slice(block.total, weight_of(*member).member_index());
      }
    }
  }

  void reduce_for_exact_norms() override {
    reduce(false);
    for (const BlockGradients& block : blocks_) {
      const Tensor all = gathered_total(block);
      for (SyncedParameter* member : block.members) {
        member->step.squared_norm = 0;
        if (member->position % world().size() != world().rank()) continue;
        const Tensor squares = Tensor::empty({1}, float64, all.device());
        launch(SumSquares{{block.view(all, *member)}, squares});
        member->step.squared_norm = squares.item();
      }
    }
  }

  Tensor norm_terms(const SyncedParameter& member) const override {
    return member.step.squared_norm ? Tensor{} : ParameterSync::norm_terms(member);
  }

  WeightGradient begin_update(SyncedParameter& member, int64_t step) override {
    if (std::holds_alternative<std::monostate>(member.step.sum)) member.step.has_whole_sum = true;
    WeightGradient update = ParameterSync::begin_update(member, step);
    update.weight = weight_of(member).own().values;
    member.variable.value().mark_changed();
    return update;
  }

  // The closing vote has shown that no rank still reads the old weights.
  void publish() override {
    std::vector<Work> sharing;
    for (const BlockGradients& block : blocks_) sharing.push_back(block.weights().start_sharing_update());
    std::ranges::for_each(sharing, &Work::wait);
    const ShardedWeights* last = nullptr;
    for (const BlockGradients& block : blocks_) {
      ShardedWeights& weights = weight_of(*block.members[0]).weights();
      if (std::exchange(last, &weights) != &weights) weights.end_change();
    }
  }

  void end_step() override {
    backward_.reset();
    under_way_ = nullptr;
    ended_groups_ = 0;
    for (BlockGradients& block : blocks_) {
      block.close();
      block.total = {};
      try {
        block.sum->reset();
      } catch (const std::exception& error) {
        log_verbose(1, "a dropped step's sum failed, as the next collective will: {}", error.what());
      }
    }
  }

 private:
  void add_block(const Members& of_buffer, uint64_t id) {
    BlockGradients& block = blocks_.emplace_back(BlockGradients{of_buffer});
    block.sum = SliceSum::make(block.weights(), context().plan);
    // Backward comes to later blocks first.
    block.summing = std::make_unique<Service>(id, world().rank(), std::ssize(blocks_), [this, &block](DType) {
      const Tensor nothing = block.new_buffer();
      nothing.fill(-0.0);
      add(block, nothing, {});
    });
    for (const SyncedParameter* member : of_buffer) {
      member->control->on_lack_of_buffer([this, &block] {
        if (backward_) block.open();
      });
      hooks_.push_back(member->variable.on_gradient_ready([this, &block] {
        if (backward_ && ++block.ready == block.members.size()) send(block, *backward_);
      }));
    }
  }

  void send(BlockGradients& block, GradientTerm term) {
    const Tensor gradients = block.take();
    context().exchange.line_up(*block.summing, gradients.dtype());
    add(block, gradients, term);
  }

  void send_the_rest(GradientTerm term) {
    const auto has_gradient = [](const SyncedParameter* member) { return member->own_form() != GradientForm::absent; };
    for (size_t i = blocks_.size(); i-- > 0;) {
      if (std::ranges::any_of(blocks_[i].members, has_gradient)) send(blocks_[i], term);
      blocks_[i].close();
    }
  }

  // One sum is under way at a time, which bounds the buffers.
  void add(BlockGradients& block, const Tensor& gradients, GradientTerm term) {
    if (under_way_ != nullptr) under_way_->wait();
    under_way_ = block.sum.get();
    under_way_->add(gradients, term);
  }

  static Tensor gathered_total(const BlockGradients& block) {
    Tensor all = block.new_buffer();
    all_gather(block.weights().groups().all, block.total, all, block.weights().slices());
    return all;
  }

  std::deque<BlockGradients> blocks_;
  std::vector<HookHandle> hooks_;
  std::optional<GradientTerm> backward_;  // Set during a backward whose gradients may be sent as they come.
  SliceSum* under_way_ = nullptr;
  int64_t ended_groups_ = 0;
};

}  // namespace

constinit const Strategy sharded_parameters_strategy = Strategy::of<ShardedParameters>("sharded parameters");

}  // namespace paddle_dp
