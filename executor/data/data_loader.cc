#include <paddle_dp/data.h>

#include "executor/data/seeking.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"

namespace paddle_dp {

struct DataLoader::Sharding {
  std::shared_ptr<const Dataset> dataset;
  DataLoaderOptions options;
  int rank, ranks;
  Device device;
  std::string fingerprint;

  NamedValues settings() const {
    NamedValues values{{"the number of samples", std::to_string(samples())},
                       {"the global batch", std::to_string(options.global_batch)},
                       {"the data's seed", std::to_string(options.seed)},
                       {"shuffling", options.shuffle ? "on" : "off"}};
    if (!fingerprint.empty()) values["the dataset's fingerprint"] = fingerprint;
    return values;
  }

  int64_t samples() const {
    return dataset->size() - (options.discard_remainder ? dataset->size() % options.global_batch : 0);
  }

  // `order` is empty for the file's order.
  std::vector<Batch> load_step(Range positions, int share, int shares, const std::vector<int64_t>& order,
                               const Generator& rng) const {
    std::vector<Batch> parts;
    for (int64_t part = 0; part < std::min(options.accumulate, positions.length); ++part) {
      const Range own = positions.share(part, options.accumulate).share(share, shares);
      std::vector<int64_t> ids(own.length);
      for (int64_t i = 0; i < own.length; ++i) ids[i] = order.empty() ? own.first + i : order[own.first + i];
      parts.push_back(Batch{dataset->load({ids, rng}), Tensor::from(ids)}.to(device));
    }
    return parts;
  }
};

DataLoader::DataLoader(const Communicator& world, std::shared_ptr<const Dataset> dataset,
                       const DataLoaderOptions& options) {
  require(dataset != nullptr, "a DataLoader needs a dataset");
  require(options.accumulate >= 1 && options.global_batch >= options.accumulate,
          "a global batch of {} samples cannot be split into {} part(s)", options.global_batch, options.accumulate);
  std::string fingerprint = dataset->fingerprint();
  sharding_ = std::make_shared<Sharding>(
      Sharding{std::move(dataset), options, world.rank(), world.size(), world.device(), std::move(fingerprint)});
}

BatchSource DataLoader::epoch(int64_t number) const {
  const auto open = [sharding = sharding_, number](int64_t first_step) {
    const DataLoaderOptions& options = sharding->options;
    const Generator of_epoch = Generator(options.seed).fork(number);
    const auto order = std::make_shared<const std::vector<int64_t>>(
        of_epoch.fork(0).permutation(options.shuffle ? sharding->dataset->size() : 0));
    const auto open_share = [&](int share, int shares) -> BatchSource {
      return [=, rng = of_epoch.fork(1),
              done = std::min(first_step * options.global_batch, sharding->samples())]() mutable {
        const Range positions{done, std::min(sharding->options.global_batch, sharding->samples() - done)};
        done += positions.length;
        return sharding->load_step(positions, share, shares, *order, rng);
      };
    };
    BatchSource source = options.shards == 0 ? open_share(sharding->rank, sharding->ranks)
                                             : in_shards(options.shards, sharding->rank, sharding->ranks,
                                                         [&](int shard) { return open_share(shard, options.shards); });
    return options.prefetch > 0 ? in_background(std::move(source), options.prefetch) : source;
  };
  return seekable(open, {sharding_->ranks, sharding_->settings()});
}

int64_t DataLoader::steps_per_epoch() const {
  const int64_t samples = sharding_->samples();
  return samples == 0 ? 0 : (samples - 1) / sharding_->options.global_batch + 1;
}

}  // namespace paddle_dp
