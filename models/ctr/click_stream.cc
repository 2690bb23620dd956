#include "models/ctr/click_stream.h"

#include <numeric>

#include "models/ctr/portion.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"

namespace paddle_dp::models {

// Some files, read one after another.
class Lane {
 public:
  Lane(const ClickLog& log, std::span<const int64_t> files) : log_(log), files_(files.begin(), files.end()) {
    for (const int64_t file : files) samples_ += log.samples_of(file);
  }

  int64_t samples() const { return samples_; }

  // Each call asks for a later row.
  void read(int64_t row, Sample& sample) {
    while (row >= file_start_ + log_.samples_of(files_[current_])) {
      file_start_ += log_.samples_of(files_[current_++]);
      reader_ = nullptr;
    }
    const TextSource& file = log_.files[files_[current_]];
    if (!reader_) {
      reader_ = SampleReader::open(file, log_.schema, log_.labels);
      next_row_ = file_start_;
    }
    for (; next_row_ <= row; ++next_row_) require<FileError>(reader_->next(), "{}: has become shorter", file.name);
    reader_->parse(sample);
    sample.position = log_.starts[files_[current_]] + row - file_start_;
  }

 private:
  const ClickLog& log_;
  std::vector<int64_t> files_;
  int64_t samples_ = 0;
  size_t current_ = 0;
  int64_t file_start_ = 0, next_row_ = 0;
  std::unique_ptr<SampleReader> reader_;
};

namespace {

std::vector<int64_t> order_of(int64_t count, bool shuffle, Generator rng) {
  if (shuffle) return rng.permutation(count);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

struct ClickStream::Plan {
  ClickLog log;
  Encoding encoding;
  DataLoaderOptions options;
  int64_t window;
  int rank, ranks;
  Device device;
};

class ClickStream::Pass {
 public:
  Pass(std::shared_ptr<const Plan> plan, int64_t epoch, int64_t first_step, int share, int shares)
      : plan_(std::move(plan)),
        rng_(Generator(plan_->options.seed).fork(epoch)),
        done_(std::min(first_step * plan_->options.global_batch, plan_->log.samples())) {
    constexpr int64_t most_lanes = 32;
    const std::vector<int64_t> files = order_of(std::ssize(plan_->log.files), plan_->options.shuffle, rng_.fork(0));
    const int64_t lanes = plan_->options.shuffle ? std::min(std::ssize(files), most_lanes) : 1;
    std::vector<int64_t> sizes;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Range own = Range{0, std::ssize(files)}.share(lane, lanes);
      sizes.push_back(lanes_.emplace_back(plan_->log, std::span(files).subspan(own.first, own.length)).samples());
    }
    portions_ = portions_of(sizes, share, shares);
  }

  std::vector<Batch> next_step() {
    const DataLoaderOptions& options = plan_->options;
    const Range step{done_, std::min(options.global_batch, plan_->log.samples() - done_)};
    std::vector<Batch> parts;
    for (int64_t part = 0; part < std::min(options.accumulate, step.length); ++part) {
      std::vector<Sample> samples;
      for (const int64_t end = done_ + step.share(part, options.accumulate).length; done_ < end; ++done_) {
        if (done_ >= window_end_) fill_window();
        std::optional<Sample>& held = window_[done_ - window_start_];
        if (held) samples.push_back(std::move(*held));
      }
      parts.push_back(plan_->encoding.batch_of(samples).to(plan_->device));
    }
    return parts;
  }

 private:
  Range rows_in_window(const Lane& lane) const {
    const auto rows_before = [&, total = plan_->log.samples()](int64_t number) {
      return static_cast<int64_t>(static_cast<__int128_t>(lane.samples()) * std::min(number * plan_->window, total) /
                                  total);
    };
    return {rows_before(window_number_), rows_before(window_number_ + 1) - rows_before(window_number_)};
  }

  // With the window that holds the next sample.
  void fill_window() {
    while (done_ >= window_end_) {
      ++window_number_;
      window_start_ = window_end_;
      for (const Lane& lane : lanes_) window_end_ += rows_in_window(lane).length;
    }
    const std::vector<int64_t> places =
        order_of(window_end_ - window_start_, plan_->options.shuffle, rng_.fork(1 + window_number_));
    window_.assign(places.size(), std::nullopt);
    auto place = places.begin();
    Sample sample;
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
      const Range rows = rows_in_window(lanes_[lane]);
      for (int64_t row = rows.first; row < rows.first + rows.length; ++row, ++place) {
        if (!portions_[lane].holds(row) || window_start_ + *place < done_) continue;
        lanes_[lane].read(row, sample);
        window_[*place] = sample;
      }
    }
  }

  std::shared_ptr<const Plan> plan_;
  Generator rng_;
  int64_t done_;
  std::vector<Lane> lanes_;
  std::vector<Portion> portions_;
  int64_t window_number_ = -1, window_start_ = 0, window_end_ = 0;
  std::vector<std::optional<Sample>> window_;  // Other ranks' samples are left empty.
};

ClickStream::ClickStream(const Communicator& world, ClickLog log, Encoding encoding, const DataLoaderOptions& options,
                         int64_t shuffle_buffer) {
  require(options.accumulate <= options.global_batch, "--accumulate {} is more than --batch {}", options.accumulate,
          options.global_batch);
  constexpr int64_t unshuffled_window = 1024;
  const int64_t window = std::min(log.samples(), options.shuffle ? shuffle_buffer : unshuffled_window);
  plan_ = std::make_shared<Plan>(
      Plan{std::move(log), std::move(encoding), options, window, world.rank(), world.size(), world.device()});
}

BatchSource ClickStream::epoch(int64_t number) const {
  return seekable([plan = plan_, number](int64_t first_step) {
    const auto open_share = [&](int share, int shares) -> BatchSource {
      return [pass = std::make_shared<Pass>(plan, number, first_step, share, shares)] { return pass->next_step(); };
    };
    const int shards = plan->options.shards;
    BatchSource source =
        shards == 0 ? open_share(plan->rank, plan->ranks)
                    : in_shards(shards, plan->rank, plan->ranks, [&](int shard) { return open_share(shard, shards); });
    return plan->options.prefetch > 0 ? in_background(std::move(source), plan->options.prefetch) : source;
  });
}

int64_t ClickStream::steps_per_epoch() const {
  const int64_t samples = plan_->log.samples();
  return samples / plan_->options.global_batch + (samples % plan_->options.global_batch > 0);
}

}  // namespace paddle_dp::models
