#include "models/ctr/portion.h"

#include <algorithm>

namespace paddle_dp::models {

std::vector<Portion> portions_of(const std::vector<int64_t>& sizes, int rank, int ranks) {
  std::vector<int64_t> borders{0};
  for (const int64_t size : sizes) borders.push_back(borders.back() + size);
  const int64_t total = borders.back();
  const auto start_of = [&](int taker) {
    const int64_t fair = total / ranks * taker + total % ranks * taker / ranks;
    const int64_t nearest = std::ranges::min(borders, {}, [&](int64_t border) { return std::abs(border - fair); });
    return std::abs(nearest - fair) <= total / ranks / 8 ? nearest : fair;
  };
  const int64_t first = start_of(rank);
  const int64_t last = start_of(rank + 1);
  std::vector<Portion> portions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    portions.push_back({std::clamp<int64_t>(first - borders[i], 0, sizes[i]),
                        std::clamp<int64_t>(last - borders[i], 0, sizes[i]), sizes[i]});
  }
  return portions;
}

std::vector<Portion> portions_of_files(const Communicator& world, const std::vector<TextSource>& files) {
  std::vector<int64_t> sizes(files.size());
  std::ranges::transform(files, sizes.begin(), &TextSource::stored_bytes);
  return portions_of(sizes, world.rank(), world.size());
}

}  // namespace paddle_dp::models
