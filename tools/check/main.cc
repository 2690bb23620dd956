#include <array>
#include <map>

#include <paddle_dp/collectives.h>

#include "collectives/nccl/entry.h"
#include "collectives/rendezvous/network.h"
#include "runtime/base/flag_parsing.h"
#include "runtime/base/module.h"
#include "runtime/core/format.h"
#include "runtime/kernels/samples/samples.h"
#include "tools/check/checks.h"

namespace paddle_dp::check {

void Findings::compare(const std::string& what, const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::string difference = samples::difference_of(actual, expected, tolerance);
  if (!difference.empty()) faults.push_back(fmt::format("{}: {}", what, difference));
}

namespace {

using Check = Findings (*)(const Communicator&);
const std::vector<std::pair<std::string, Check>> all_checks{{"kernels", check_kernels},
                                                            {"fast-paths", check_fast_paths},
                                                            {"collectives", check_collectives},
                                                            {"training", check_training},
                                                            {"replay", check_replay}};

// Collective: rank 0 prints every rank's text, in order.
void print_from_all(const Communicator& world, const std::string& text) {
  const Tensor all = all_gather(world, Tensor::from(std::vector<uint8_t>(text.begin(), text.end())));
  if (world.rank() == 0) fmt::print("{}", std::string_view(all.data<char>(), all.numel()));
  std::fflush(stdout);
}

std::string describe_backend(const Communicator& world) {
  if (world.backend() != "nccl") return world.backend();
  const int version = PADDLE_DP_MODULE_FUNCTION("nccl", paddle_dp_nccl_version)();
  return fmt::format("nccl {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

// Returns whether it passed on every rank.
bool run_check(const Communicator& world, const std::string& name, Check check) {
  constexpr size_t most_shown = 20;
  const Findings findings = check(world);
  std::array<int64_t, 1> faults{std::ssize(findings.faults)};
  all_reduce(world, Tensor::wrap<int64_t>(faults));
  std::string text;
  if (world.rank() == 0) {
    text =
        fmt::format("{}: {} ({})\n", name, faults[0] == 0 ? "ok" : fmt::format("{} faults", faults[0]), findings.scope);
  }
  for (const std::string& fault : std::span(findings.faults).first(std::min(most_shown, findings.faults.size()))) {
    text += fmt::format("  rank {}: {}\n", world.rank(), fault);
  }
  print_from_all(world, text);
  return faults[0] == 0;
}

bool run_checks(const Communicator& world, const std::vector<std::string>& wanted) {
  print_from_all(world, fmt::format("rank {} on {}: {}, {}\n", world.rank(), rendezvous::this_host_name(),
                                    world.device(), describe(world.device())));
  if (world.rank() == 0) fmt::print("back end: {}\n", describe_backend(world));
  bool passed = true;
  for (const auto& [name, check] : all_checks) {
    if (wanted.empty() || std::ranges::count(wanted, name) > 0) passed &= run_check(world, name, check);
  }
  // A rank that failed must not get the job ended before the verdict is out.
  print_from_all(world, world.rank() == 0 ? fmt::format("verdict: {} on {}\n", passed ? "PASSED" : "FAILED",
                                                        to_string(world.device().kind))
                                          : "");
  barrier(world);
  return passed;
}

}  // namespace
}  // namespace paddle_dp::check

int main(int argc, char** argv) {
  using namespace paddle_dp;
  const std::map<std::string, std::optional<DeviceKind>> kinds{
      {"auto", std::nullopt}, {"cpu", DeviceKind::cpu}, {"gpu", DeviceKind::gpu}, {"xpu", DeviceKind::xpu}};
  std::string device = "auto";
  std::vector<std::string> wanted;
  CLI::App app{
      "Checks the kernels, the fast paths, the collectives and a short training on the ranks that it is started on."};
  app.add_option("checks", wanted, with_default("Run only these", "all"))->check(CLI::IsMember(check::all_checks));
  app.add_option("--device", device, with_default("What to check", device))->check(CLI::IsMember(kinds));
  app.footer("Example: paddle-launch --nproc_per_node 2 paddle-dp-check");
  try {
    if (!parse_flags(app, argc, argv)) return 0;
  } catch (const InvalidArgument& error) {
    fmt::print(stderr, "paddle-dp-check: {}\n", error.what());
    return 2;
  }
  std::optional<Communicator> world;
  try {
    world = Communicator::from_environment({.device = choose_device(kinds.at(device))});
    return check::run_checks(*world, wanted) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "verdict: FAILED: {}\n", error.what());
    if (world) world->abort(error.what());
    return 1;
  }
}
