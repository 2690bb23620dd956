#include <numeric>

#include <paddle_dp/programs/ctr/pipe_stream.h>
#include <paddle_dp/trace.h>
#include <xxhash.h>

#include "executor/data/sample_groups.h"
#include "executor/state/agreement.h"
#include "executor/step/exchange.h"
#include "models/ctr/job/sample_bytes.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp::models {
namespace {

// Shares of `total` that are as equal as what each rank has `ready` allows.
Lengths quotas_of(const Lengths& ready, int64_t total) {
  std::vector<size_t> poorest_first(ready.size());
  std::iota(poorest_first.begin(), poorest_first.end(), 0);
  std::ranges::stable_sort(poorest_first, {}, [&](size_t rank) { return ready[rank]; });
  Lengths quotas(ready.size());
  for (int64_t left = std::ssize(ready); const size_t rank : poorest_first)
    total -= quotas[rank] = std::min(ready[rank], total / left--);
  return quotas;
}

}  // namespace

PipeStream::PipeStream(const Communicator& world, LogInput input, const Schema& schema, Labels labels,
                       const DataLoaderOptions& options, int64_t window,
                       const std::function<void(const Sample&)>& visit)
    : world_(world),
      options_(options),
      // One sample more than a batch tells whether any will be left after it.
      reader_(std::move(input), schema,
              {labels, options.global_batch + 1, window,
               options.shuffle ? std::optional(Generator(options.seed)) : std::nullopt},
              visit) {}

// Collective: how many samples each rank has ready. The ranks meet again and again meanwhile, so that a slow pipe is
// not taken for a stuck rank.
std::optional<Lengths> PipeStream::wait_for_readers(const std::function<bool()>& should_stop) {
  constexpr std::chrono::milliseconds patience{100};
  constexpr int64_t waiting = -1, stopping = -2, rounds_between_warnings = 600;
  for (int64_t round = 1;; ++round) {
    const int64_t own = reader_.wait_for_samples(patience).value_or(waiting);
    Lengths ready = number_of_each_rank(world_, round > 1 && should_stop && should_stop() ? stopping : own);
    const auto least = std::ranges::min_element(ready);
    if (*least == stopping) return std::nullopt;
    if (*least != waiting) return ready;
    if (round % rounds_between_warnings == 0 && world_.rank() == 0)
      log_warning("the pipe of rank {} has given no batch for {} minute(s)", least - ready.begin(),
                  round / rounds_between_warnings);
  }
}

PipeStream::Contribution PipeStream::take_step(const Lengths& ready) {
  const int64_t all_ready = std::reduce(ready.begin(), ready.end());
  has_ended_ = all_ready <= options_.global_batch;
  const int64_t total = std::min(all_ready, options_.global_batch);
  const Lengths quotas = quotas_of(ready, total);
  Contribution own{reader_.take(quotas[world_.rank()]), std::reduce(quotas.begin(), quotas.begin() + world_.rank()),
                   total};
  uint64_t checksum = 0;
  for (const std::string& record : own.records) checksum += XXH3_64bits(record.data(), record.size());
  checksum_of_loaded_ += sum_over_ranks(world_, checksum);
  samples_ += total;
  return own;
}

std::vector<Batch> PipeStream::next(const Encoding& encoding, const std::function<bool()>& should_stop) {
  const RecordEvent loading("load", EventType::loading);
  const int64_t first_position = samples_;
  const std::optional<Lengths> ready = wait_for_readers(should_stop);
  if (!ready) return {};
  const Contribution own = take_step(*ready);
  // The batch has a share for each rank or, in a reproducible run, for each sample group.
  const int shares = options_.shards > 0 ? options_.shards : world_.size();
  const auto places_of = [&](int64_t share) { return Range{0, own.total}.share(share, shares); };
  std::string bytes;
  Lengths lengths(world_.size());
  int rank = 0;
  for (int64_t place = own.first; const std::string& record : own.records) {
    while (rank + 1 < world_.size() && place >= places_of(groups_of_rank(shares, rank + 1, world_.size()).first).first)
      ++rank;
    bytes += record;
    lengths[rank] += std::ssize(record);
    ++place;
  }
  const Tensor received = scatter_rows(world_, Tensor::wrap(bytes.data(), {std::ssize(bytes)}, uint8), lengths).rows;

  std::string_view rest(received.data<char>(), received.numel());
  std::vector<Batch> parts;
  const Range own_shares = groups_of_rank(shares, world_.rank(), world_.size());
  for (int64_t share = own_shares.first; share < own_shares.first + own_shares.length; ++share) {
    for (int64_t part = 0; part < std::min(options_.accumulate, own.total); ++part) {
      const Range places = places_of(share).share(part, options_.accumulate);
      std::vector<Sample> samples;
      for (int64_t i = 0; i < places.length; ++i)
        samples.emplace_back(take_sample(rest)).position = first_position + places.first + i;
      parts.push_back(encoding.batch_of(samples));
      if (options_.shards > 0) parts.back().shard = share;
    }
  }
  return parts;
}

Callback PipeStream::record_of_samples() {
  const auto save = [this] {
    return NamedTensors{{"checksum", Tensor::from<int64_t>({static_cast<int64_t>(checksum_of_trained_)})}};
  };
  const auto restore = [this](const NamedTensors& saved) {
    checksum_of_trained_ = saved.at("checksum").to_vector<int64_t>().at(0);
  };
  return {.after_step = [this](const Trainer&, const StepResult&) { checksum_of_trained_ = checksum_of_loaded_; },
          .state = ExtraState{"pipes", save, restore}};
}

void PipeStream::catch_up(const DataParallel& parallel) {
  for (int64_t step = 0; step < parallel.steps_taken() && !has_ended_; ++step) {
    const std::optional<Lengths> ready = wait_for_readers([&] { return parallel.is_stop_requested(); });
    if (!ready || sum_over_ranks(world_, int64_t{parallel.is_stop_requested() ? 1 : 0}) > 0)
      return;  // No step will be taken.
    take_step(*ready);
  }
  if (checksum_of_loaded_ == checksum_of_trained_ && (parallel.position().epoch == 0 || has_ended_)) return;
  wait_until_all_know(world_);
  fail<FileError>(
      "{}: has not been trained on the samples that --data now starts with. To resume, give the same log again from "
      "its "
      "first line, and with as many ranks as before if several read it. To go on with new samples, use a new "
      "--checkpoint-dir, and name "
      "the old one as --continue-from",
      parallel.resumed_from().native());
}

}  // namespace paddle_dp::models
