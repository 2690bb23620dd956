// Grows a keyed table, and times its steps, its checkpoint and its export.
#include <unistd.h>

#include <fstream>

#include <fmt/format.h>
#include <paddle_dp/keyed_table.h>
#include <paddle_dp/model_file.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

#include "runtime/base/check.h"
#include "runtime/base/range.h"
#include "tools/bench/bench.h"

namespace paddle_dp::bench {
namespace {

constexpr int64_t keyed_width = 8, samples_in_step = 4096, ids_in_sample = 26;
constexpr int64_t ids_in_step = samples_in_step * ids_in_sample;

// A model that is nothing but a table, so that all the time is the table's.
struct TableRun {
  TableRun(const Communicator& its_world, const std::filesystem::path& checkpoints, Generator rng = Generator(0))
      : world(its_world),
        table(world, keyed_width, rng),
        parallel(world, table, Adagrad(table.parameters()), {.checkpoints = {.folder = checkpoints, .every = 0}}) {}

  // The microseconds of a step whose ids `id_at` gives.
  double step(const std::function<int64_t(int64_t place)>& id_at) const {
    const Range own = Range{0, samples_in_step}.share(world.rank(), world.size());
    const Tensor ids = Tensor::empty({own.length, ids_in_sample}, int64);
    for (int64_t i = 0; i < ids.numel(); ++i) ids.data<int64_t>()[i] = id_at(own.first * ids_in_sample + i);
    return time_slowest(world, [&] {
      Step step = parallel.open_step({Batch{{{"ids", ids}}, arange(own.length)}});
      step.backward({sum(table(ids)), own.length});
      step.commit();
    });
  }

  Communicator world;
  nn::KeyedTable table;
  DataParallel parallel;
};

double resident_bytes_of_all(const Communicator& world) {
  double size = 0, pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  all_reduce(world, Tensor::wrap(&pages, {1}, float64));
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Adds the ids below `count` that the table lacks, and returns the time of each step.
std::vector<double> grow(const TableRun& run, int64_t count) {
  std::vector<double> times;
  for (int64_t first = run.table.size().rows; first < count; first += ids_in_step)
    times.push_back(run.step([&](int64_t place) { return (first + place) % count; }));
  return times;
}

}  // namespace

nlohmann::json run_table(const Communicator& world, const Options& options) {
  require(!options.folder.empty(), "table needs --folder, with room for a checkpoint and a model");
  const std::filesystem::path checkpoints = options.folder / "checkpoints", model = options.folder / "model";
  require(!exists(checkpoints), "{}: exists already", checkpoints.native());
  barrier(world);
  set_cpu_threads(1);
  nlohmann::json rows;
  const auto note = [&](const std::string& name, double value) {
    rows[name] = value;
    if (world.rank() == 0) fmt::print("{:<56}{:>10.2f}\n", name, value);
    std::fflush(stdout);
  };
  const auto note_seconds = [&](const std::string& name, const std::function<void()>& action) {
    note(name + ", s", time_slowest(world, action) / 1e6);
  };

  constexpr int64_t few = 1'000'000;
  const TableRun small(world, "");
  grow(small, few);
  const double bytes_before = resident_bytes_of_all(world);
  std::optional<TableRun> large(std::in_place, world, checkpoints);
  const std::vector<double> growing = grow(*large, options.ids);
  require(large->table.size().rows == options.ids, "the table has lost or invented ids");
  note("bytes an id, resident", (resident_bytes_of_all(world) - bytes_before) / static_cast<double>(options.ids));
  note("bytes an id, as max_bytes counts them",
       static_cast<double>(large->table.size().bytes) / static_cast<double>(options.ids));
  note("a step of new ids, median, ms", quantile(growing, 0.5) / 1e3);
  note("the slowest of them over the median", std::ranges::max(growing) / quantile(growing, 0.5));

  // Uniform ids, of which none stays in a cache.
  Generator rng(world.rank());
  std::vector<double> of_small, of_large;
  for (int round = 0; round < (options.rounds > 0 ? options.rounds : 51); ++round) {
    of_small.push_back(small.step([&](int64_t) { return rng.below(few); }));
    of_large.push_back(large->step([&](int64_t) { return rng.below(options.ids); }));
  }
  note("a step of known ids, median, ms", quantile(of_large, 0.5) / 1e3);
  note("that over the same with a million ids", paired_ratio(of_large, of_small)["median"]);
  std::vector<double> of_one_id(of_large.size());
  std::ranges::generate(of_one_id, [&] { return large->step([](int64_t) { return 0; }); });
  note("a step of one id, as often, ms", quantile(of_one_id, 0.5) / 1e3);

  note_seconds("saving a checkpoint", [&] { large->parallel.save_checkpoint(); });
  large.reset();
  note_seconds("resuming from it", [&] { large.emplace(world, checkpoints); });
  barrier(world);
  if (world.rank() == 0) remove_all(checkpoints);
  note_seconds("save_model", [&] { save_model(world, large->table, model); });
  note_seconds("load_model", [&] { load_model(world, large->table, model); });
  require(large->table.size().rows == options.ids, "the table has lost or invented ids");
  if (world.rank() == 0) remove(model);
  return rows;
}

}  // namespace paddle_dp::bench
