#include "models/job/report.h"

#include <cmath>
#include <fstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>
#include <paddle_dp/stats.h>
#include <xxhash.h>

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

uint64_t digest_of(const nn::Module& model) {
  uint64_t digest = 0;
  for (const auto& [name, tensor] : model.state()) {
    digest = XXH3_64bits_withSeed(tensor.to(cpu).address(), tensor.bytes(), digest);
  }
  return digest;
}

std::string json_text(const nlohmann::ordered_json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Collective: an object for each rank, as they need not have the same counters.
nlohmann::ordered_json counters_of_each_rank(const Communicator& world) {
  nlohmann::ordered_json own = StatRegistry<int64_t>::instance().publish();
  own.update(StatRegistry<double>::instance().publish());
  const std::string text =
      (world.rank() == 0 ? "[" : ",") + json_text(own, -1) + (world.rank() == world.size() - 1 ? "]" : "");
  const Tensor all = all_gather(world, Tensor::from(std::vector<uint8_t>(text.begin(), text.end())));
  return nlohmann::ordered_json::parse(all.to_vector<uint8_t>());
}

}  // namespace

std::string make_report(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                        const History& history, const Scores& scores) {
  nlohmann::ordered_json report{{"world_size", world.size()},
                                {"device", to_string(world.device().kind)},
                                {"backend", world.backend()},
                                {"steps", parallel.steps_taken()},
                                {"skipped_steps", parallel.steps_skipped()},
                                {"samples", history.samples()},
                                {"loss_scale", parallel.loss_scale()},
                                {"step_ms_median", history.median_step_ms()},
                                {"samples_per_s", history.samples_per_second()},
                                {"metrics", scores}};
  if (scores.contains("evaluated")) report["metrics"]["evaluated"] = std::llround(scores.at("evaluated"));
  report["counters"] = counters_of_each_rank(world);
  const auto of_each_rank = [&](int64_t own) {
    return all_gather(world, Tensor::from<int64_t>({own})).to_vector<int64_t>();
  };
  for (const int64_t kib : of_each_rank(peak_rss_kib()))
    report["peak_rss_mib"].push_back(static_cast<double>(kib) / 1024);
  for (const uint64_t digest : of_each_rank(static_cast<int64_t>(digest_of(model)))) {
    report["weights_digest"].push_back(fmt::format("{:016x}", digest));
  }
  report["losses"] = history.losses();
  return json_text(report, 2) + '\n';
}

}  // namespace paddle_dp::models
