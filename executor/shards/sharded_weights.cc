#include "executor/shards/sharded_weights.h"

#include "collectives/core/group_facts.h"
#include "runtime/base/check.h"
#include "runtime/capture/capture.h"

namespace paddle_dp {

ShardedWeights::ShardedWeights(const Communicator& programs_world, const Communicator& world,
                               bool has_copy_on_each_host)
    : world_(world),
      groups_(ShardGroups::of(world, has_copy_on_each_host)),
      exchange_(programs_world, world, nn::Module(), /*is_reproducible=*/false) {}

std::vector<Tensor> ShardedWeights::add_buffer(int block, const std::vector<FlatWeights::Member>& members,
                                               DType dtype) {
  const size_t index = buffers_.size();
  // Gathers go before the sums of gradients, so that a rank that is behind catches up and can join those.
  auto gathering =
      std::make_unique<Service>(service_id({id_of(groups_.all), index}), exchange_.world().rank(), INT64_MAX,
                                [this, index](DType type) { buffer(index).start_gathering(type).work.wait(); });
  buffers_.push_back({FlatWeights(groups_, members, dtype), block, std::move(gathering)});
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < members.size(); ++i) {
    tensors.push_back(lazy_tensor(members[i].shape, dtype, groups_.all.device(),
                                  std::make_shared<ShardedWeight>(shared_from_this(), index, i)));
  }
  return tensors;
}

Tensor ShardedWeights::whole_buffer(size_t index, DType dtype, const std::string& reader) {
  if (buffer(index).readable()) return buffer(index).readable();
  capture::refuse("it gathers sharded weights");
  StepExchange* exchange = StepExchange::current();
  require(exchange != nullptr,
          "{} is sharded over the ranks, so it can be read only in a step, in evaluate and predict, or while all ranks "
          "are in with_weights",
          reader);
  const Form form{index, dtype};
  if (const auto found = gathered_.find(form); found != gathered_.end() && found->second.is_in_use)
    return found->second.gathering.whole;

  exchange->at_finish(this, [weights = weak_from_this()] {
    if (const std::shared_ptr<ShardedWeights> living = weights.lock()) living->free_gathered();
  });
  std::erase_if(gathered_,
                [&](const auto& entry) { return buffers_[entry.first.first].block != buffers_[index].block; });
  start_gathering(*exchange, form);
  successors_.insert_or_assign(recent_, form);
  recent_ = {recent_[1], form};
  if (const auto next = successors_.find(recent_); next != successors_.end()) start_gathering(*exchange, next->second);
  Gathered& own = gathered_.at(form);
  own.gathering.work.wait();
  own.is_in_use = true;
  return own.gathering.whole;
}

void ShardedWeights::start_gathering(StepExchange& exchange, const Form& form) {
  if (gathered_.contains(form)) return;
  exchange.line_up(*buffers_[form.first].gathering, form.second);
  gathered_[form] = {buffer(form.first).start_gathering(form.second)};
}

void ShardedWeights::free_gathered() {
  gathered_.clear();
  recent_ = {};
}

void ShardedWeights::end_change() {
  gathered_.clear();
  if (buffer(0).readable()) barrier(groups_.holders);
}

Tensor ShardedWeight::fetch(Range elements, LazyUse use, DType wanted) {
  const FlatWeights::Member& member = buffer().member(member_);
  require(use != LazyUse::write,
          "{} is sharded over the ranks, so only its optimizer can change it, or all ranks together with load_state or "
          "a copy_from into the whole tensor",
          member.name);
  require(use != LazyUse::address, "{} is sharded over the ranks, so it has no address; use to_vector, clone or launch",
          member.name);
  const DType on_the_wire = size_of(wanted) < size_of(buffer().dtype()) ? wanted : buffer().dtype();
  const Tensor whole = weights_->whole_buffer(buffer_, on_the_wire, member.name);
  return whole.slice(0, member.start + elements.first, elements.length);
}

bool ShardedWeight::overwrite(const Tensor& values) {
  Tensor flat = peek(values).reshape({values.numel()});
  if (ShardedWeight::of(values) != nullptr) flat = flat.clone();  // They may be the ones that are about to change.
  weights_->meet_between_steps();
  buffer().store(member_, [&](Range part) { return flat.slice(0, part.first, part.length); });
  weights_->end_change();
  return true;
}

Tensor own_values_of(const Tensor& tensor) {
  const ShardedWeight* sharded = ShardedWeight::of(tensor);
  return sharded != nullptr ? sharded->own().values : tensor;
}

}  // namespace paddle_dp
