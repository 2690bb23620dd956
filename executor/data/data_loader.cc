#include <set>

#include <paddle_dp/data.h>

#include "executor/data/seeking.h"
#include "executor/data/upload.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"

namespace paddle_dp {
namespace {

// `order` is empty for the file's order.
std::vector<int64_t> ids_at(Range positions, const std::vector<int64_t>& order) {
  std::vector<int64_t> ids(positions.length);
  for (int64_t i = 0; i < positions.length; ++i)
    ids[i] = order.empty() ? positions.first + i : order[positions.first + i];
  return ids;
}

// Longest processing time first (Graham, 1969): from the costliest down, a sample goes to the portion with least work.
std::vector<int64_t> balanced_portion(const Dataset& dataset, std::vector<int64_t> ids, int portion, int portions) {
  const auto cost_of = [&](int64_t id) { return std::max<int64_t>(dataset.cost(id).value_or(1), 1); };
  std::ranges::stable_sort(ids, std::greater{}, cost_of);
  std::set<std::pair<int64_t, int>> work_of_portions;
  for (int i = 0; i < portions; ++i) work_of_portions.emplace(0, i);
  std::vector<int64_t> own;
  for (const int64_t id : ids) {
    const auto [work, lightest] = work_of_portions.extract(work_of_portions.begin()).value();
    work_of_portions.emplace(work + cost_of(id), lightest);
    if (lightest == portion) own.push_back(id);
  }
  return own;
}

}  // namespace

struct DataLoader::Dealer {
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

  std::vector<Batch> load_step(Range positions, int portion, int portions, const std::vector<int64_t>& order,
                               const Generator& rng) const {
    std::vector<Batch> parts;
    for (int64_t part = 0; part < std::min(options.accumulate, positions.length); ++part) {
      const Range all = positions.share(part, options.accumulate);
      const std::vector<int64_t> ids = portions > 1 && dataset->cost(0)
                                           ? balanced_portion(*dataset, ids_at(all, order), portion, portions)
                                           : ids_at(all.share(portion, portions), order);
      parts.push_back({dataset->load({ids, rng}), Tensor::from(ids)});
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
  dealer_ = std::make_shared<Dealer>(
      Dealer{std::move(dataset), options, world.rank(), world.size(), world.device(), std::move(fingerprint)});
}

BatchSource DataLoader::epoch(int64_t number) const {
  const auto open = [dealer = dealer_, number](int64_t first_step, int groups) -> BatchSource {
    const DataLoaderOptions& options = dealer->options;
    const Generator of_epoch = Generator(options.seed).fork(number);
    const auto order = std::make_shared<const std::vector<int64_t>>(
        of_epoch.fork(0).permutation(options.shuffle ? dealer->dataset->size() : 0));
    const auto open_portion = [&](int portion, int portions) -> BatchSource {
      return
          [=, rng = of_epoch.fork(1), done = std::min(first_step * options.global_batch, dealer->samples())]() mutable {
            const Range positions{done, std::min(dealer->options.global_batch, dealer->samples() - done)};
            done += positions.length;
            return dealer->load_step(positions, portion, portions, *order, rng);
          };
    };
    BatchSource source = groups == 0 ? open_portion(dealer->rank, dealer->ranks)
                                     : in_shards(groups, dealer->rank, dealer->ranks,
                                                 [&](int group) { return open_portion(group, groups); });
    if (options.prefetch > 0) return in_background(std::move(source), options.prefetch, dealer->device);
    return [source, device = dealer->device] { return Upload(source(), device).finish(); };
  };
  return seekable(open, {dealer_->ranks, dealer_->settings(), dealer_->options.shards});
}

int64_t DataLoader::steps_per_epoch() const {
  const int64_t samples = dealer_->samples();
  return samples == 0 ? 0 : (samples - 1) / dealer_->options.global_batch + 1;
}

}  // namespace paddle_dp
