#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <typeindex>

#include <paddle_dp/kernel.h>

#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

struct KernelTable {
  std::mutex mutex;
  std::map<std::pair<std::string, std::type_index>, detail::KernelRow> rows;
};

KernelTable& kernel_table() {
  static auto& table = *new KernelTable;  // Destructors of static objects may still launch kernels.
  return table;
}

}  // namespace

detail::KernelRow& detail::kernel_row(std::string_view primitive, const std::type_info& type) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  return table.rows[{std::string(primitive), type}];
}

void detail::allow_host_to_stand_in(std::string_view primitive, const KernelRow& row, Device device) {
  require<DeviceError>(row[static_cast<int>(DeviceKind::cpu)] != nullptr, "{}: there is no kernel for {}", primitive,
                       device);
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  std::vector<std::string_view> missing;
  std::ranges::set_difference(kernel_names(DeviceKind::cpu), kernel_names(device.kind), std::back_inserter(missing));
  log_warning("these have no kernel for {} and run on the host, which is slow: {}", device, fmt::join(missing, ", "));
}

void detail::fail_on_two_devices(std::string_view primitive, const Tensor& tensor, Device expected) {
  fail("{}: one operand is {} and another is on {}; move one with to(device)", primitive, tensor, expected);
}

void detail::fail_on_storage_type(std::string_view primitive, const Tensor& tensor) {
  fail("{}: ops do not compute on {}; convert it first, as with to(int32)", primitive, tensor);
}

std::vector<std::string_view> kernel_names(DeviceKind kind) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  std::vector<std::string_view> names;
  for (const auto& [key, row] : table.rows) {
    if (row[static_cast<int>(kind)] != nullptr) names.push_back(key.first);
  }
  return names;
}

}  // namespace paddle_dp
