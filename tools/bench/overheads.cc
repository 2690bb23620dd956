// Times what training costs besides its arithmetic, and the machine's own limits.
#include <fmt/format.h>
#include <paddle_dp/custom_op.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/ops.h>

#include "tools/bench/bench.h"

namespace paddle_dp::bench {
namespace {

// The microseconds of each of `actions` in each round. They are timed in turn.
std::vector<std::vector<double>> time_in_turn(const Communicator& world, int rounds,
                                              const std::vector<std::function<void()>>& actions) {
  std::vector<std::vector<double>> times(actions.size());
  for (int round = -warm_up; round < rounds; ++round) {
    for (size_t i = 0; i < actions.size(); ++i) {
      const double time = time_slowest(world, actions[i]);
      if (round >= 0) times[i].push_back(time);
    }
  }
  return times;
}

nlohmann::json named(std::string_view name, nlohmann::json row) {
  row["name"] = name;
  return row;
}

nlohmann::json figure(std::string_view name, const std::vector<double>& values) {
  return named(name, quartiles(values));
}

std::vector<double> each(std::vector<double> times, const std::function<double(double)>& convert) {
  std::ranges::transform(times, times.begin(), convert);
  return times;
}

// A chain of ops on one number, so that all the time is the tape's and the dispatch's.
void time_tape(const Communicator& world, int rounds, nlohmann::json& rows) {
  constexpr int ops = 1000;
  const Variable factor = Variable::parameter(Tensor::full({1}, 1));
  Variable chain;
  const auto forward = [&] {
    chain = factor;
    for (int op = 0; op < ops; ++op) chain = chain * factor;
  };
  const auto times = time_in_turn(world, rounds, {forward, [&] { std::exchange(chain, {}).backward(); }});
  rows.push_back(figure("recording a product, us", each(times[0], [](double us) { return us / ops; })));
  // The derivative of a product is two products and a sum.
  rows.push_back(figure("its backward, which is three ops, us", each(times[1], [](double us) { return us / ops; })));
}

// A step that only sums gradients and updates.
std::function<void()> synchronisation(const Communicator& world, int tensors, int64_t elements_each) {
  std::vector<Variable> parameters(tensors);
  for (Variable& parameter : parameters) parameter = Variable::parameter(Tensor::zeros({elements_each}));
  const DataParallel parallel(world, nn::Module(), Adam(parameters));
  return [parameters, parallel, gradient = Tensor::full({elements_each}, 1)] {
    Step step = parallel.open_step({Batch{.ids = arange(1)}});
    const auto give_gradients = [&](Backward& back) {
      for (int i = 0; i < std::ssize(parameters); ++i) back.add(i, gradient);
    };
    step.backward({record("given_gradients", Tensor::zeros({}), parameters, give_gradients), 1});
    step.commit();
  };
}

void time_growth(const Communicator& world, int rounds, nlohmann::json& rows, std::string_view name,
                 const std::function<void()>& small, const std::function<void()>& large) {
  // Each runs twice, so that the second finds the caches as a steady step does.
  const auto times = time_in_turn(world, rounds, {small, small, large, large});
  rows.push_back(named(name, paired_ratio(times[3], times[1])));
  rows.push_back(figure("the larger of those, ms", each(times[3], [](double us) { return us / 1e3; })));
}

void time_limits(const Communicator& world, int rounds, nlohmann::json& rows) {
  constexpr int64_t side = 1024;
  const Variable matrix = Tensor::full({side, side}, 1);
  const Tensor source = Tensor::zeros({256 << 20}, uint8);
  const Tensor target = Tensor::empty_like(source);
  const auto times = time_in_turn(world, rounds, {[&] { matmul(matrix, matrix); }, [&] { target.copy_from(source); }});
  rows.push_back(
      figure("matmul, GFLOP/s a rank", each(times[0], [](double us) { return 2e-3 * side * side * side / us; })));
  rows.push_back(figure("copy, GB/s a rank",
                        each(times[1], [&](double us) { return static_cast<double>(source.bytes()) / us / 1e3; })));
}

}  // namespace

nlohmann::json run_overheads(const Communicator& world, const Options& options) {
  set_cpu_threads(1);
  const int rounds = options.rounds > 0 ? options.rounds : 21;
  nlohmann::json rows = nlohmann::json::array();
  time_tape(world, rounds, rows);
  time_growth(world, rounds, rows, "synchronising 5M parameters over 0.5M", synchronisation(world, 10, 50'000),
              synchronisation(world, 10, 500'000));
  time_growth(world, rounds, rows, "synchronising 50M parameters over 5M", synchronisation(world, 10, 500'000),
              synchronisation(world, 10, 5'000'000));
  time_growth(world, rounds, rows, "synchronising 1,000 tensors over 100", synchronisation(world, 100, 256),
              synchronisation(world, 1000, 256));
  time_limits(world, rounds, rows);
  for (const nlohmann::json& row : rows) {
    if (world.rank() != 0) continue;
    fmt::print("{:<40}{:>8.2f} ({:.2f}-{:.2f})\n", row["name"].get<std::string>(), row["median"].get<double>(),
               row["low"].get<double>(), row["high"].get<double>());
  }
  return rows;
}

}  // namespace paddle_dp::bench
