#include <fstream>
#include <optional>

#include <fmt/format.h>

#include "runtime/base/check.h"
#include "runtime/base/flag_parsing.h"
#include "tools/bench/bench.h"
#include "tools/bench/contenders.h"

namespace paddle_dp::bench {
namespace {

void run(const Options& options, const std::string& json_path) {
  auto* work = run_dense;
  if (options.work == "sparse") work = run_sparse;
  if (options.work == "overheads") work = run_overheads;
  if (options.work == "table") work = run_table;
  if (options.work == "serving") work = run_serving;
  require(!options.compare || work == run_dense, "--compare is for the dense collectives");
  std::optional<MpiSession> mpi;
  if (options.compare) mpi.emplace();
  const Communicator world = Communicator::from_environment();
  std::ofstream json;
  if (world.rank() == 0 && !json_path.empty()) {
    json.open(json_path);
    if (!json) fail_with_errno<FileError>("{}: cannot be written", json_path);
  }
  const nlohmann::json rows = work(world, options);
  if (json.is_open() && !(json << rows.dump(1) << std::endl))
    fail_with_errno<FileError>("{}: cannot be written", json_path);
}

}  // namespace
}  // namespace paddle_dp::bench

int main(int argc, char** argv) try {
  using paddle_dp::with_default;
  paddle_dp::bench::Options options;
  std::string json_path;
  CLI::App app{"Times a collective, a keyed table or a click model on the ranks that it is started on."};
  app.add_option("collective", options.work, "What to time")
      ->required()
      ->check(CLI::IsMember(
          {"allreduce", "broadcast", "allgather", "reduce_scatter", "sparse", "overheads", "table", "serving"}));
  app.add_flag("--compare", options.compare, "Time Open MPI and Gloo in turn with it; needs mpirun");
  app.add_option("--json", json_path, "Write the results to this file");
  app.add_option("--sizes", options.sizes,
                 with_default("Bytes in the whole buffer, such as 8,16KiB,25MiB",
                              fmt::to_string(fmt::join(options.sizes, ","))))
      ->delimiter(',')
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 32))
      ->transform(CLI::AsSizeValue(false));
  app.add_option("--cases", options.cases, with_default("The sparse inputs", "all"))
      ->delimiter(',')
      ->check(CLI::IsMember(options.cases));
  app.add_option(
         "--rounds", options.rounds,
         with_default("How often each is timed", "11 for sparse, 21 for overheads, 51 for table, else by the size"))
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--ids", options.ids, with_default("The ids that the table grows to", std::to_string(options.ids)))
      ->check(CLI::PositiveNumber);
  app.add_option("--folder", options.folder, "Where the table is saved, and deleted again");
  app.add_option("--init", options.model, "For serving: what train-ctr --save has written");
  app.add_option("--rows", options.rows, "For serving: a file of rows to score, whose first line is left out");
  app.footer("Example: mpirun -np 2 paddle-dp-bench allreduce --compare");
  if (!paddle_dp::parse_flags(app, argc, argv)) return 0;
  paddle_dp::bench::run(options, json_path);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "paddle-dp-bench: {}\n", error.what());
  return 1;
}
