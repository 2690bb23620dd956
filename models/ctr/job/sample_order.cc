#include "models/ctr/job/sample_order.h"

#include "models/ctr/job/sample_bytes.h"
#include "models/ctr/portion.h"
#include "runtime/base/check.h"
#include "runtime/cpu/row_access.h"

namespace paddle_dp::models {
namespace {

// Reads forward through a log. It opens only the files, and parses only the samples, that it is asked for.
class LogCursor {
 public:
  explicit LogCursor(const ClickLog& log) : log_(log) {}

  // Each call asks for a later position. The result is valid until the next call.
  const Sample& at(int64_t position) {
    for (; position >= log_.starts[file_ + 1]; ++file_) reader_ = nullptr;
    const TextSource& file = log_.files[file_];
    if (!reader_) {
      reader_ = SampleReader::open(file, log_.schema, log_.labels);
      next_row_ = 0;
    }
    for (const int64_t row = log_.row_of(file_, position); next_row_ <= row; ++next_row_)
      require<FileError>(reader_->next(), "{}: has changed during the run: it has fewer samples", file.name);
    reader_->parse(sample_);
    sample_.position = position;
    return sample_;
  }

 private:
  const ClickLog& log_;
  size_t file_ = 0;
  int64_t next_row_ = 0;
  std::shared_ptr<SampleReader> reader_;
  Sample sample_;
};

}  // namespace

SampleAt in_file_order(const ClickLog& log, int share, int shares) {
  const Portion portion = portions_of({log.samples()}, share, shares)[0];
  return [portion, cursor = LogCursor(log)](int64_t place) mutable {
    return portion.holds(place) ? std::optional(cursor.at(place)) : std::nullopt;
  };
}

SampleAt ShuffledShare::epoch(Generator rng) {
  return [this, rng, order = rng.fork(0).permutation(deal_.piles()), turn = int64_t{-1}, pile_end = int64_t{0},
          pile = std::make_shared<LoadedPile>(), shuffled = std::vector<int64_t>()](int64_t place) mutable {
    if (place >= pile_end) {
      while (place >= pile_end) pile_end += deal_.size_of(order[++turn]);
      load_pile(order, turn, *pile);
      shuffled = rng.fork(1 + turn).permutation(std::ssize(pile->samples));
    }
    const auto sample_at = [&](int64_t some_place) { return pile->samples[shuffled[pile_end - 1 - some_place]]; };
    const std::string_view later = sample_at(std::min(place + rows_ahead, pile_end - 1));
    if (!later.empty()) prefetch_row(later.data(), std::ssize(later));
    std::string_view bytes = sample_at(place);
    return bytes.empty() ? std::nullopt : std::optional(take_sample(bytes));
  };
}

void ShuffledShare::load_pile(const std::vector<int64_t>& order, int64_t turn, LoadedPile& pile) {
  const std::scoped_lock lock(mutex_);
  if (!kept_ || !kept_->has(order[turn])) {
    kept_.reset();  // Frees the scratch space first.
    const int64_t first = turn - turn % room_.piles;
    kept_ = deal_into({order.begin() + first, order.begin() + std::min(first + room_.piles, std::ssize(order))});
  }
  kept_->read(order[turn], pile.bytes);
  pile.samples.assign(deal_.size_of(order[turn]), {});
  for (std::string_view rest = pile.bytes; !rest.empty();) {
    const auto [position, bytes] = take_sample_bytes(rest);
    pile.samples[deal_.round_of(position)] = bytes;
  }
}

SamplePiles ShuffledShare::deal_into(const std::vector<int64_t>& piles) const {
  std::vector<int64_t> sizes(log_.files.size());
  for (int64_t file = 0; file < std::ssize(sizes); ++file) sizes[file] = log_.samples_of(file);
  const std::vector<Portion> portions = portions_of(sizes, share_, shares_);
  SamplePiles dealt(piles, room_.memory_bytes);
  LogCursor cursor(log_);
  for (size_t file = 0; file < sizes.size(); ++file) {
    if (portions[file].is_empty()) continue;
    for (int64_t row = 0; row < sizes[file]; ++row) {
      if (!portions[file].holds(row)) continue;
      const int64_t position = log_.starts[file] + row;
      if (const int64_t pile = deal_.pile_of(position); dealt.has(pile)) dealt.add(pile, cursor.at(position));
    }
  }
  return dealt;
}

}  // namespace paddle_dp::models
