// Times a ClickModel on one thread, from raw rows to probabilities.
#include <fstream>

#include <fmt/format.h>
#include <paddle_dp/click_model.h>

#include "runtime/base/check.h"
#include "tools/bench/bench.h"

namespace paddle_dp::bench {

nlohmann::json run_serving(const Communicator& world, const Options& options) {
  require(!options.model.empty() && !options.rows.empty(), "serving needs --init and --rows");
  const ClickModel model(options.model);
  std::ifstream file(options.rows);
  std::vector<std::string> lines;
  constexpr size_t most_lines = 100'000;
  for (std::string line; lines.size() < most_lines && std::getline(file, line);) lines.push_back(line);
  require<FileError>(lines.size() > 1, "{}: has no rows after its first line", options.rows);

  nlohmann::json rows = nlohmann::json::array();
  for (const size_t batch : {1, 32, 1024}) {
    std::vector<double> times;
    for (std::span rest = std::span(lines).subspan(1); rest.size() >= batch; rest = rest.subspan(batch))
      times.push_back(time_slowest(world, [&] { model.score(rest.first(batch)); }));
    if (times.empty()) break;
    const double median = quantile(times, 0.5), rare = quantile(times, 0.99);
    const double rate = 1e6 * static_cast<double>(batch) / median;
    rows.push_back({{"rows", batch}, {"us", median}, {"us_99", rare}, {"rows_per_s", rate}});
    if (world.rank() == 0)
      fmt::print("{:>5} row(s): median {:.0f} us, 99th percentile {:.0f} us, {:.0f} rows/s\n", batch, median, rare,
                 rate);
  }
  return rows;
}

}  // namespace paddle_dp::bench
