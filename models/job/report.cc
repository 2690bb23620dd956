#include "models/job/report.h"

#include <cmath>
#include <fstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>
#include <paddle_dp/counters.h>
#include <paddle_dp/sharding.h>
#include <xxhash.h>

#include "executor/table/keyed_rows.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp::models {
namespace {

// `getrusage` would count the memory of the process that forked this one.
int64_t peak_rss_kib() {
  std::ifstream status("/proc/self/status");
  int64_t kib = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kib;
  return kib;
}

// Collective.
uint64_t digest_of(const Communicator& world, const nn::Module& model) {
  uint64_t digest = 0;
  for (const NamedTable& table : keyed_tables_of(model)) digest += table.rows.digest(world);
  with_weights(model, [&] {
    for (const auto& [name, tensor] : model.dense_state())
      digest = XXH3_64bits_withSeed(peek(tensor).to(cpu).address(), tensor.bytes(), digest);
  });
  return digest;
}

}  // namespace

std::string make_report(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                        const History& history, const Scores& scores, const std::string& scored_on,
                        const std::map<std::string, std::string>& more_fields) {
  nlohmann::ordered_json report{{"world_size", world.size()},
                                {"device", to_string(world.device().kind)},
                                {"backend", world.backend()},
                                {"steps", parallel.steps_taken()},
                                {"skipped_steps", parallel.steps_skipped()},
                                {"samples", history.samples()},
                                {"loss_scale", parallel.loss_scale()},
                                {"step_ms_median", history.median_step_ms()},
                                {"samples_per_s", history.samples_per_second()},
                                {"metrics", scores},
                                {"metrics_on", scored_on}};
  if (scores.contains("evaluated")) report["metrics"]["evaluated"] = std::llround(scores.at("evaluated"));
  report["counters"] = nlohmann::ordered_json::parse(counters_as_json(world));
  const auto of_each_rank = [&](int64_t own) {
    return all_gather(world, Tensor::from<int64_t>({own})).to_vector<int64_t>();
  };
  for (const int64_t kib : of_each_rank(peak_rss_kib()))
    report["peak_rss_mib"].push_back(static_cast<double>(kib) / 1024);
  for (const uint64_t digest : of_each_rank(static_cast<int64_t>(digest_of(world, model)))) {
    report["weights_digest"].push_back(fmt::format("{:016x}", digest));
  }
  report["resizes"] = nlohmann::ordered_json::array();
  for (const Resize& resize : parallel.resizes()) {
    report["resizes"].push_back({{"step", resize.step},
                                 {"world_size", resize.world_size},
                                 {"lost_steps", resize.lost_steps},
                                 {"stall_s", resize.stall_seconds},
                                 {"cause", resize.cause}});
  }
  for (const auto& [name, value] : more_fields) report[name] = nlohmann::ordered_json::parse(value);
  report["losses"] = history.losses();
  return report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace paddle_dp::models
