#include "executor/step/vote.h"

#include <cstring>

#include <paddle_dp/collectives.h>

#include "executor/state/agreement.h"
#include "runtime/base/check.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

// The ranks' numbers are all equal just if their variance, which two sums give, is 0.
bool are_all_equal(uint64_t sum, uint64_t sum_of_squares, int ranks) { return sum * sum == ranks * sum_of_squares; }

struct Counts {
  double vetoes, edits, other_buffers, digests, squared_digests;

  bool digests_differ(int ranks) const {
    return !are_all_equal(static_cast<uint64_t>(digests), static_cast<uint64_t>(squared_digests), ranks);
  }
};

constexpr int64_t count_fields = sizeof(Counts) / sizeof(double);

}  // namespace

ClosingSheet::ClosingSheet(Tensor whole, int64_t groups, int64_t parameters) : vector(std::move(whole)) {
  int64_t next = 0;
  const auto take = [&](int64_t length) { return vector.slice(0, std::exchange(next, next + length), length); };
  loss_sums = take(groups);
  loss_counts = take(groups);
  squared_norms = take(parameters);
  uses = take(parameters);
  counts = take(count_fields);
}

ClosingSheet ClosingSheet::measure(const ClosingBallot& ballot, Device device) {
  const int64_t groups = std::max(ballot.groups, 1);
  const int64_t parameters = std::ssize(ballot.uses);
  ClosingSheet sheet(Tensor::zeros({2 * (groups + parameters) + count_fields}, float64, device), groups, parameters);
  const auto add = [](const Tensor& totals, int group, const Tensor& term) {
    const Tensor total = totals.slice(0, group, 1);
    launch(Map<fn::Add>{{}, {total, term.to(total.device()).reshape({1})}, total});
  };
  for (const PartLoss& loss : ballot.losses) {
    add(sheet.loss_sums, loss.group, loss.sum);
    add(sheet.loss_counts, loss.group, loss.count);
  }
  SumSquares squares{.output = sheet.squared_norms};
  for (const Tensor& terms : ballot.norm_terms)
    squares.inputs.push_back(terms ? terms.contiguous() : sheet.counts.slice(0, 0, 0));
  if (!squares.inputs.empty()) launch(squares);
  return sheet;
}

void ClosingSheet::read_measures(ClosingVote& vote) const {
  const std::span<double> norms = squared_norms.values<double>();
  vote.squared_norms.assign(norms.begin(), norms.end());
  vote.loss = {};
  for (int64_t group = 0; group < loss_sums.numel(); ++group)
    vote.loss.add(Mean{loss_sums.data<double>()[group], loss_counts.data<double>()[group]});
}

OpeningVote hold_opening_vote(const Communicator& world, OpeningVote own) {
  all_reduce(world, Tensor::wrap(&own, {sizeof own / sizeof(int64_t)}, int64));
  if (!are_all_equal(own.models, own.squared_models, world.size())) {
    fail<Error>(
        "the ranks are opening the steps of different models. Every rank must open every step; to leave one out, open "
        "it, veto and commit");
  }
  return own;
}

ClosingVote hold_closing_vote(const Communicator& world, const ClosingBallot& ballot, Device device) {
  const ClosingSheet measured = ClosingSheet::measure(ballot, device);
  const ClosingSheet sheet = measured.of(measured.vector.to(cpu));
  for (size_t i = 0; i < ballot.measured_squares.size(); ++i)
    sheet.squared_norms.data<double>()[i] += ballot.measured_squares[i];
  std::ranges::copy(ballot.uses, sheet.uses.data<double>());
  const double digest = ballot.rates_digest;
  Counts counts{ballot.vetoes ? 1.0 : 0.0, ballot.has_edited_model ? 1.0 : 0.0,
                ballot.changes_other_buffers ? 1.0 : 0.0, digest, digest * digest};
  std::memcpy(sheet.counts.address(), &counts, sizeof counts);

  all_reduce(world, sheet.vector);

  std::memcpy(&counts, sheet.counts.address(), sizeof counts);
  ClosingVote vote{.ranks_that_edited = static_cast<int>(counts.edits),
                   .changes_other_buffers = counts.other_buffers > 0,
                   .rates_differ = counts.digests_differ(world.size())};
  sheet.read_measures(vote);
  for (const double ranks : sheet.uses.values<double>()) vote.used.push_back(ranks > 0);
  if (counts.vetoes > 0) {
    const std::vector<int64_t> vetoes = number_of_each_rank(world, ballot.vetoes ? 1 : 0);
    vote.vetoed_by = static_cast<int>(std::ranges::find(vetoes, 1) - vetoes.begin());
  }
  return vote;
}

}  // namespace paddle_dp
