// Times the dense collectives, ours and the peers' in turn.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>

#include "runtime/base/check.h"
#include "tools/bench/bench.h"
#include "tools/bench/contenders.h"

namespace paddle_dp::bench {
namespace {

constexpr int64_t largest_batched = 4096;  // Up to here one call is too short to time, so many are timed together.
constexpr int batch = 200;

// Element i of rank r's input is i % 256 + r. Sums of such ramps are ramps.
struct Ramp {
  float slope = 1;
  float base = 0;

  float at(int64_t index) const { return static_cast<float>(static_cast<int32_t>(index) & 255) * slope + base; }
  void write(std::span<float> values) const {
    for (size_t i = 0; i < values.size(); ++i) values[i] = at(static_cast<int64_t>(i));
  }
  bool matches(const float* values, int64_t first, int64_t count) const {
    int wrong = 0;
    for (int64_t i = 0; i < count; ++i) wrong |= values[i] != at(first + i) ? 1 : 0;
    return wrong == 0;
  }
};

bool is_right(const Communicator& world, Collective collective, const Contender& contender, int root) {
  const auto size = static_cast<float>(world.size());
  const Ramp sum{size, size * (size - 1) / 2};
  const float* values = contender.buffer.data<float>();
  const int64_t count = contender.buffer.numel();
  const int64_t each = count / world.size();
  const int64_t own = world.rank() * each;
  if (collective == Collective::allreduce) return sum.matches(values, 0, count);
  if (collective == Collective::broadcast) return Ramp{1, static_cast<float>(root)}.matches(values, 0, count);
  if (collective == Collective::reduce_scatter)
    return sum.matches(values + (contender.moves_part_to_front ? 0 : own), own, each);
  for (int rank = 0; rank < world.size(); ++rank) {
    if (!Ramp{1, static_cast<float>(rank)}.matches(values + rank * each, rank * each, each)) return false;
  }
  return true;
}

double time_call(const Communicator& world, Collective collective, const Contender& contender, int round) {
  const int root = round % world.size();
  Ramp{1, static_cast<float>(world.rank())}.write(contender.buffer.values<float>());
  const double once = time_slowest(world, [&] { contender.call(root); });
  require<Error>(is_right(world, collective, contender, root), "{} gave a wrong result for {} bytes on rank {}",
                 contender.name, contender.buffer.bytes(), world.rank());
  if (contender.buffer.bytes() > largest_batched) return once;
  contender.buffer.fill(0);  // Other values would overflow.
  const int ranks = world.size();
  return time_slowest(world,
                      [&] {
                        for (int call = 0; call < batch; ++call) contender.call(call % ranks);
                      }) /
         batch;
}

int rounds_for(int64_t bytes) {
  if (bytes <= largest_batched) return 15;
  return static_cast<int>(std::clamp<int64_t>((int64_t{256} << 20) / bytes, 5, 101)) | 1;
}

nlohmann::json measure(const Communicator& world, Collective collective, std::vector<Contender> contenders,
                       int rounds) {
  std::map<std::string, std::vector<double>> times;
  for (int round = 0; round < warm_up + rounds; ++round) {
    std::ranges::shuffle(contenders, std::mt19937(round));  // A call's time depends on which came before it.
    for (const Contender& contender : contenders) {
      const double time = time_call(world, collective, contender, round);
      if (round >= warm_up) times[contender.name].push_back(time);
    }
  }
  nlohmann::json row{{"bytes", contenders[0].buffer.bytes()}};
  for (const auto& [name, series] : times) {
    row["us"][name] = quantile(series, 0.5);
    if (name.starts_with("ours")) continue;
    for (const char* ours : {"ours", "ours_private"})
      row["ratio"][name + "/" + ours] = paired_ratio(series, times.at(ours));
  }
  return row;
}

// Bus bandwidth is nccl-tests' measure: the traffic that each rank cannot avoid, over the time.
void print_bandwidths(const nlohmann::json& rows, Collective collective, int ranks) {
  double bus_share = collective == Collective::broadcast ? 1 : (ranks - 1.0) / ranks;
  if (collective == Collective::allreduce) bus_share *= 2;
  fmt::print("{:>12}{:^36}{:^36}\n{:>12}{}\n", "", "allocated buffers", "private buffers", "bytes",
             fmt::format("{0}{0}", fmt::format("{:>12}{:>12}{:>12}", "time us", "algbw GB/s", "busbw GB/s")));
  for (const nlohmann::json& row : rows) {
    fmt::print("{:>12}", row["bytes"].get<int64_t>());
    for (const char* name : {"ours", "ours_private"}) {
      const double time = row["us"][name];
      const double bandwidth = row["bytes"].get<double>() / time / 1e3;
      fmt::print("{:>12.2f}{:>12.2f}{:>12.2f}", time, bandwidth, bandwidth * bus_share);
    }
    fmt::print("\n");
  }
}

void print_comparison(const nlohmann::json& rows) {
  std::map<std::string, double> log_sums;
  fmt::print("{:>10}", "bytes");
  for (const auto& time : rows[0]["us"].items()) fmt::print("{:>16}", time.key() + " us");
  for (const auto& ratio : rows[0]["ratio"].items()) fmt::print("{:>22}", ratio.key());
  for (const nlohmann::json& row : rows) {
    fmt::print("\n{:>10}", row["bytes"].get<int64_t>());
    for (const double time : row["us"]) fmt::print("{:>16.2f}", time);
    for (const auto& ratio : row["ratio"].items()) {
      const double median = ratio.value()["median"];
      log_sums[ratio.key()] += std::log(median);
      fmt::print(" {:>21}", fmt::format("{1:.{0}f} ({2:.{0}f}-{3:.{0}f})", median < 10 ? 2 : 0, median,
                                        ratio.value()["low"].get<double>(), ratio.value()["high"].get<double>()));
    }
  }
  fmt::print("\n{:<{}}", "geometric mean", 10 + 16 * rows[0]["us"].size());
  for (const auto& sum : log_sums) fmt::print("{:>22.2f}", std::exp(sum.second / static_cast<double>(rows.size())));
  fmt::print("\n");
}

}  // namespace

nlohmann::json run_dense(const Communicator& world, const Options& options) {
  const Collective collective = std::map<std::string, Collective>{
      {"allreduce", Collective::allreduce},
      {"broadcast", Collective::broadcast},
      {"allgather", Collective::allgather},
      {"reduce_scatter",
       Collective::reduce_scatter}}.at(options.work);
  const bool has_parts = collective == Collective::allgather || collective == Collective::reduce_scatter;
  const int64_t unit = has_parts ? world.size() : 1;
  std::optional<Peers> peers;
  if (options.compare) peers.emplace(world);
  nlohmann::json rows = nlohmann::json::array();
  for (const int64_t bytes : options.sizes) {
    const int64_t count = (bytes + 4 * unit - 1) / (4 * unit) * unit;
    std::vector<Contender> contenders{our_contender("ours", world, collective, world.allocate({count}, float32)),
                                      our_contender("ours_private", world, collective, Tensor::empty({count}))};
    // Each has its own buffer: whoever comes second on one finds more of it in the cache, and is up to twice as fast.
    if (peers) {
      contenders.push_back(peers->mpi(collective, Tensor::empty({count})));
      contenders.push_back(peers->gloo(collective, Tensor::empty({count})));
    }
    rows.push_back(measure(world, collective, contenders, options.rounds > 0 ? options.rounds : rounds_for(bytes)));
  }
  if (world.rank() != 0) return rows;
  fmt::print("{} of float32, in place, on {} ranks through {}\n", options.work, world.size(), world.backend());
  if (peers) print_comparison(rows);
  if (!peers) print_bandwidths(rows, collective, world.size());
  return rows;
}

}  // namespace paddle_dp::bench
