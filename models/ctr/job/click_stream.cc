#include <cmath>
#include <deque>

#include <paddle_dp/collectives.h>
#include <paddle_dp/programs/ctr/click_stream.h>

#include "models/ctr/job/sample_bytes.h"
#include "models/ctr/job/sample_order.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/range.h"

namespace paddle_dp::models {
namespace {

// Collective. All ranks keep the same number of piles, so that they stop to read the files at the same steps.
int64_t piles_to_keep(const Communicator& world, const ClickLog& log, const Deal& deal, const ShuffleLimits& limits) {
  const double of_rank = bytes_of_samples(log.samples(), log.ids, log.schema.numbers) / world.size();
  if (of_rank <= static_cast<double>(limits.memory_bytes)) return deal.piles();
  const double room = limits.scratch_bytes ? *limits.scratch_bytes : SamplePiles::scratch_bytes() / 2;
  const double fitting = std::min(room / (of_rank * world.local_size()), 1.0) * static_cast<double>(deal.piles());
  int64_t piles = std::max<int64_t>(static_cast<int64_t>(fitting), 1);
  all_reduce(world, Tensor::wrap<int64_t>({&piles, 1}), ReduceOp::min);
  if (piles < deal.piles() && world.rank() == 0) {
    log_warning(
        "shuffling will read the training data {} times an epoch; to read it once, set TMPDIR to a folder with {:.0f} "
        "GB free on each host",
        (deal.piles() - 1) / piles + 1, std::ceil(2 * of_rank * world.local_size() / 1e9));
  }
  return piles;
}

}  // namespace

struct ClickStream::Plan {
  // Of this group's log.
  int64_t samples_before(int64_t step) const {
    const __int128_t of_all = std::min<__int128_t>(__int128_t{step} * options.global_batch, log.all_samples);
    return static_cast<int64_t>(of_all * log.samples() / std::max<int64_t>(log.all_samples, 1));
  }

  // This share's parts of a step.
  std::vector<Batch> load_step(const SampleAt& sample_at, int64_t number) const {
    int64_t done = samples_before(number);
    const Range step{done, samples_before(number + 1) - done};
    std::vector<Batch> parts;
    for (int64_t part = 0; part < std::min(options.accumulate, step.length); ++part) {
      std::vector<Sample> samples;
      samples.reserve(step.length / shares() + 1);
      for (const int64_t end = done + step.share(part, options.accumulate).length; done < end; ++done) {
        if (std::optional<Sample> sample = sample_at(done)) samples.push_back(std::move(*sample));
      }
      parts.push_back(encoding.batch_of(samples).to(device));
    }
    return parts;
  }

  // The data has a share for each rank or, in a reproducible run, for each logical shard.
  int shares() const { return options.shards > 0 ? options.shards : ranks; }

  ClickLog log;
  Encoding encoding;
  DataLoaderOptions options;
  int rank, ranks;
  Device device;
  std::deque<ShuffledShare> shuffled{};  // Only the shares that this rank loads ever hold samples.
};

ClickStream::ClickStream(ClickLog log, Encoding encoding, const DataLoaderOptions& options,
                         const ShuffleLimits& limits) {
  const Communicator world = log.group;
  require(log.groups <= options.global_batch, "--batch {} is less than the {} sets of files", options.global_batch,
          log.groups);
  plan_ = std::make_shared<Plan>(
      Plan{std::move(log), std::move(encoding), options, world.rank(), world.size(), world.device()});
  require(options.accumulate <= options.global_batch, "--accumulate {} is more than --batch {}", options.accumulate,
          options.global_batch);
  if (!options.shuffle) return;
  const Deal deal(plan_->log.samples(), limits.pile_size, Generator(options.seed).fork(UINT64_MAX));
  const int shares = plan_->shares();
  const ShuffleRoom room{piles_to_keep(world, plan_->log, deal, limits),
                         limits.memory_bytes / std::max(shares / world.size(), 1)};
  for (int share = 0; share < shares; ++share) plan_->shuffled.emplace_back(plan_->log, deal, room, share, shares);
}

BatchSource ClickStream::epoch(int64_t number) const {
  return seekable([plan = plan_, number](int64_t first_step) {
    const DataLoaderOptions& options = plan->options;
    const auto open_share = [&](int share) -> BatchSource {
      return [plan,
              sample_at = options.shuffle ? plan->shuffled[share].epoch(Generator(options.seed).fork(number))
                                          : in_file_order(plan->log, share, plan->shares()),
              step = first_step]() mutable { return plan->load_step(sample_at, step++); };
    };
    BatchSource source =
        options.shards == 0 ? open_share(plan->rank) : in_shards(options.shards, plan->rank, plan->ranks, open_share);
    return options.prefetch > 0 ? in_background(std::move(source), options.prefetch) : source;
  });
}

int64_t ClickStream::steps_per_epoch() const {
  const int64_t samples = plan_->log.all_samples;
  return samples / plan_->options.global_batch + (samples % plan_->options.global_batch > 0);
}

}  // namespace paddle_dp::models
