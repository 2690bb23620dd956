#include <fmt/format.h>

#include "runtime/kernels/samples/samples.h"
#include "tools/check/checks.h"

namespace paddle_dp::check {

Findings check_kernels(const Communicator& world) {
  const Device device = world.device();
  if (device.is_cpu()) return {"nothing to compare, as the CPU's are the reference"};
  Findings findings;
  const std::vector<std::string_view> on_card = kernel_names(device.kind);
  int count = 0;
  for (const samples::Sample& sample : samples::all_samples()) {
    if (std::ranges::count(on_card, sample.primitive) == 0) continue;
    ++count;
    try {
      if (std::string fault = samples::difference_on(device, sample); !fault.empty()) findings.faults.push_back(fault);
    } catch (const Error& error) {
      findings.faults.push_back(fmt::format("{}: {}", sample.label, error.what()));
    }
  }
  findings.scope = fmt::format("{} of {} primitives run on the card; {} samples compared with the CPU", on_card.size(),
                               kernel_names(DeviceKind::cpu).size(), count);
  return findings;
}

}  // namespace paddle_dp::check
