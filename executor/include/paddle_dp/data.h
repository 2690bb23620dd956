#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <paddle_dp/communicator.h>
#include <paddle_dp/random.h>

namespace paddle_dp {

/// Some samples, as named tensors.
struct Batch {
  NamedTensors fields;
  /// int64[samples] on the CPU: a number for each sample, which does not depend on the rank that holds it.
  Tensor ids;
  /// In a reproducible run, the sample group that it belongs to.
  std::optional<int> shard{};

  int64_t size() const { return ids ? ids.numel() : 0; }
  /// Throws, listing the fields, if there is none of this name.
  const Tensor& operator[](std::string_view name) const;
  /// With the fields on `device`.
  Batch to(Device device) const;
};

/// Gives this rank's parts of the next step. A rank that is out of data goes on giving parts without samples, or no
/// parts; the data ends at the first step in which no rank has a sample.
using BatchSource = std::function<std::vector<Batch>()>;

/// The same steps, fetched up to `depth` ahead on a thread of their own. What `source` throws reaches the caller.
BatchSource in_background(BatchSource source, int depth = 2);

/// A source that can start in the middle, so that a resumed run need not load the steps that it has taken.
/// `open` is called when the first step is wanted.
BatchSource seekable(std::function<BatchSource(int64_t first_step)> open);

/// Passes over some steps: by seeking if `source` comes unread from `seekable`, and otherwise by loading them.
void skip_steps(BatchSource& source, int64_t steps);

/// This rank's source for a reproducible run of `shards` sample groups. `open(shard)` gives what rank `shard` of that
/// many ranks would load, and is called for each group that this rank works on.
BatchSource in_shards(int shards, int rank, int ranks, const std::function<BatchSource(int shard)>& open);

struct LoadRequest {
  /// Possibly none: then the fields have no rows, but their other sizes as usual.
  std::span<const int64_t> ids;
  /// Depends on the seed and the epoch. Augment sample `id` with `rng.fork(id)`, and no rank will matter.
  Generator rng{0};
};

/// Samples that can be read in any order. Every rank sees all of them. `load` may be called on another thread.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  virtual NamedTensors load(const LoadRequest& request) const = 0;
  /// A short text that changes when the samples do, such as a checksum or a version. Ranks compare it, and so does a
  /// resume. Without one, they compare only the size.
  virtual std::string fingerprint() const { return ""; }
  /// For samples of unequal size, such as texts: the work that one takes, in any unit. Ranks then get about equal work
  /// from each batch, in place of equal numbers of samples.
  virtual std::optional<int64_t> cost(int64_t /*id*/) const { return std::nullopt; }
};

/// Tensors in memory, whose first axis counts the samples.
class TensorDataset : public Dataset {
 public:
  explicit TensorDataset(NamedTensors tensors);
  /// All the tensors of a safetensors file.
  static TensorDataset load(const std::filesystem::path& path);

  int64_t size() const override;
  NamedTensors load(const LoadRequest& request) const override;
  std::string fingerprint() const override;

 private:
  NamedTensors tensors_;
};

struct DataLoaderOptions {
  /// Samples in a step, on all ranks together.
  int64_t global_batch = 1;
  /// Parts that a global batch is split into, before the ranks split each part.
  int64_t accumulate = 1;
  bool shuffle = true;
  uint64_t seed = 0;
  /// Leaves out an epoch's last batch if it is short.
  bool discard_remainder = false;
  /// Steps to load ahead in the background; with 0, the caller's thread loads.
  int prefetch = 0;
  /// The sample groups of a reproducible run. Set it only if an epoch's source does not go straight to
  /// `DataParallel::steps`, which otherwise tells it the number.
  int shards = 0;
};

/// Gives each rank its samples of every global batch, on the communicator's device. Which samples form a batch depends
/// on the seed, the epoch and the global batch, never on the number of ranks; each sample comes once an epoch.
class DataLoader {
 public:
  DataLoader(const Communicator& world, std::shared_ptr<const Dataset> dataset, const DataLoaderOptions& options);
  template <std::derived_from<Dataset> Data>
  DataLoader(const Communicator& world, Data dataset, const DataLoaderOptions& options)
      : DataLoader(world, std::make_shared<const Data>(std::move(dataset)), options) {}

  /// It may outlive the loader.
  BatchSource epoch(int64_t number) const;
  /// The same, so that a loader can be given wherever a function from an epoch to its batches is wanted.
  BatchSource operator()(int64_t number) const { return epoch(number); }
  int64_t steps_per_epoch() const;

 private:
  struct Dealer;
  std::shared_ptr<const Dealer> dealer_;
};

}  // namespace paddle_dp
