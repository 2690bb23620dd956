#include "models/ctr/job/planted_log.h"

#include <cmath>

#include <fmt/format.h>

namespace paddle_dp::models {

TextSource planted_log(int64_t samples, Generator rng) {
  constexpr std::array<double, 6> id_counts{2000, 1000, 200, 50, 24, 5};
  const auto planted = [](uint64_t kind, uint64_t id) { return Generator(kind).fork(id).normal(); };
  std::string text = "click,price,quality,user,item,site,region,hour,device\n";
  for (int64_t sample = 0; sample < samples; ++sample) {
    const double price = rng.normal();
    const double quality = rng.normal();
    double logit = -1.5 - 0.5 * price + 0.8 * quality;
    std::array<uint64_t, id_counts.size()> ids{};
    for (size_t field = 0; field < ids.size(); ++field) {
      ids[field] = static_cast<uint64_t>(std::pow(id_counts[field] + 1, rng.uniform()));  // Zipf's law.
      logit += 0.5 * planted(field, ids[field]);
    }
    logit += planted(ids.size(), ids[0]) * planted(ids.size() + 1, ids[1]);
    const bool clicked = rng.uniform() < 1 / (1 + std::exp(-logit));
    fmt::format_to(std::back_inserter(text), "{:d},{:.2f},{:.3f},{}\n", clicked, 50 + 10 * price, quality,
                   fmt::join(ids, ","));
  }
  return TextSource::in_memory("the generated log", std::move(text));
}

}  // namespace paddle_dp::models
