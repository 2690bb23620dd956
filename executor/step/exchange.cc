#include "executor/step/exchange.h"

#include "collectives/core/lengths.h"
#include "executor/state/agreement.h"
#include "runtime/base/check.h"
#include "runtime/kernels/rows.h"

namespace paddle_dp {
namespace {

Tensor room_for_rows(const Tensor& like, const Lengths& lengths) {
  return Tensor::empty(like.shape().with(0, total_of(lengths)), like.dtype(), like.device());
}

}  // namespace

ReceivedRows gather_rows(const Communicator& world, const Tensor& rows) {
  const Lengths lengths = exchange_lengths(world, Lengths(world.size(), rows.size(0)));
  const Tensor all = room_for_rows(rows, lengths);
  all_gather(world, as_table(rows), as_table(all), lengths);
  return {all, lengths};
}

ReceivedRows scatter_rows(const Communicator& world, const Tensor& rows, const Lengths& send_lengths) {
  const Lengths lengths = exchange_lengths(world, send_lengths);
  const Tensor received = room_for_rows(rows, lengths);
  all_to_all(world, as_table(rows), as_table(received), send_lengths, lengths);
  return {received, lengths};
}

StepExchange::StepExchange(const Communicator& programs_world, const Communicator& parent, const nn::Module& model,
                           bool is_reproducible)
    : programs_world_(programs_world),
      world_(parent.split(0)),
      is_reproducible_(is_reproducible),
      parameters_(model.named_parameters()) {
  for (const auto& [name, parameter] : parameters_) place_of_value_.emplace(&parameter.value(), place_of_value_.size());
}

StepExchange*& StepExchange::current() {
  thread_local StepExchange* exchange = nullptr;
  return exchange;
}

void StepExchange::line_up(Kind kind, const Tensor& values, int64_t place) {
  require(!is_reproducible_,
          "a reproducible run computes each sample group alone, so a step cannot exchange samples between ranks");
  const int64_t width = kind == Kind::sum ? values.numel() : values.shape().with(0, 1).numel();
  meet({{kind, place, static_cast<int64_t>(values.dtype()), values.device().is_cpu() ? 1 : 0, width},
        {.vetoes = has_vetoed_}});
}

void StepExchange::line_up(const Service& service, DType dtype) {
  require(service.rank() == world_.rank(), "a sharded model can be used only by the ranks that it is sharded over");
  meet({{Kind::service, service.urgency(), static_cast<int64_t>(dtype), 0, static_cast<int64_t>(service.id())},
        {.vetoes = has_vetoed_}});
}

void StepExchange::sum_for_layer(const Tensor& totals, const Variable& layer) {
  // A forward's graph may be used in another model's step, where a rank that has vetoed is waiting.
  StepExchange* running = current();
  (running != nullptr && running->is_beside(*this) ? running : this)->sum_here(totals, layer);
}

void StepExchange::sum_here(const Tensor& totals, const Variable& layer) {
  const auto place = place_of_value_.find(&layer.value());
  line_up(Kind::sum, totals, place != place_of_value_.end() ? place->second : outside_model);
  all_reduce(world_, totals);
}

StepExchange::Ending StepExchange::finish(Ending own) {
  own.vetoes = has_vetoed_;
  const std::vector<Whereabouts> ranks = meet({{}, own});
  for (const auto& [owner, action] : std::exchange(at_finish_, {})) action();
  const auto count_of = [&](bool Ending::*field) {
    return std::ranges::count(ranks, true, [&](const Whereabouts& rank) { return rank.ending.*field; });
  };
  const Ending all{count_of(&Ending::vetoes) > 0, count_of(&Ending::wants_whole_sums) > 0,
                   count_of(&Ending::has_single_loss) > 0, count_of(&Ending::has_loss_terms) > 0,
                   count_of(&Ending::decides_on_host) > 0};
  require(all.vetoes || count_of(&Ending::wants_whole_sums) % world_.size() == 0,
          "reduce_gradients is collective, but only some ranks have called it");
  require(!all.has_single_loss || !all.has_loss_terms,
          "backward: in one step, give it either one Loss or named terms, on all ranks and for all parts");
  return all;
}

// One rank leads each round, and so moves on. The ranks that are elsewhere stand in for its call, and then try again.
std::vector<StepExchange::Whereabouts> StepExchange::meet(const Whereabouts& own) const {
  while (true) {
    std::vector<Whereabouts> ranks = value_of_each_rank(world_, own);
    const auto leader = std::ranges::min_element(ranks, {}, [](const Whereabouts& rank) {
      const bool is_service = rank.call.kind == Kind::service;
      return std::tuple(rank.call.kind == Kind::finished, is_service ? -rank.call.place : 1, rank.ending.vetoes);
    });
    const bool is_vetoed = std::ranges::any_of(ranks, [](const Whereabouts& rank) { return rank.ending.vetoes; });
    const auto astray = std::ranges::find_if(ranks, [&](const Whereabouts& rank) {
      // A rank without a loss has no counts to give.
      return rank.call != leader->call && (leader->call.place != loss_counts || rank.call.kind != Kind::finished);
    });
    if (astray != ranks.end() && !is_vetoed && leader->call.kind != Kind::service) {
      const auto [first, second] = std::minmax(leader, astray);
      fail<Error>(
          "every rank must run the same synchronised batch norms and collectives, but rank {} is at {} and rank {} at "
          "{}",
          first - ranks.begin(), describe(first->call), second - ranks.begin(), describe(second->call));
    }
    if (own.call == leader->call) return ranks;
    stand_in(leader->call);
  }
}

void StepExchange::stand_in(const Call& call) const {
  if (call.kind == Kind::service)
    return Service::stand_in_for(call.width, world_.rank(), static_cast<DType>(call.dtype));
  const Tensor row =
      Tensor::zeros({1, call.width}, static_cast<DType>(call.dtype), call.is_on_cpu != 0 ? cpu : world_.device());
  if (call.kind == Kind::sum) all_reduce(world_, row);
  if (call.kind == Kind::gather) gather_rows(world_, row.slice(0, 0, 0));
  if (call.kind == Kind::scatter) scatter_rows(world_, row.slice(0, 0, 0), Lengths(world_.size()));
}

std::string StepExchange::describe(const Call& call) const {
  if (call.kind == Kind::finished) return "the end of the step";
  if (call.place == loss_counts) return "backward";
  if (call.place == outside_model) return "a layer outside the model";
  if (call.place != in_program) return "the layer of " + parameters_.at(call.place).first;
  const std::string_view dtype = to_string(static_cast<DType>(call.dtype));
  if (call.kind == Kind::sum) return fmt::format("a sum of {} {} values", call.width, dtype);
  return fmt::format("an {} of rows of {} {} values", call.kind == Kind::gather ? "all_gather" : "all_to_all",
                     call.width, dtype);
}

}  // namespace paddle_dp
