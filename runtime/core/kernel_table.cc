#include <map>
#include <mutex>
#include <string>

#include <paddle_dp/kernel.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

struct KernelTable {
  std::mutex mutex;
  std::map<std::string, detail::KernelRow> rows;
};

KernelTable& kernel_table() {
  static auto& table = *new KernelTable;  // Destructors of static objects may still launch kernels.
  return table;
}

}  // namespace

detail::KernelRow& detail::kernel_row(std::string_view primitive) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  return table.rows[std::string(primitive)];
}

void detail::fail_without_kernel(std::string_view primitive, Device device) {
  fail<DeviceError>("{}: there is no kernel for {}", primitive, device);
}

void detail::fail_on_two_devices(std::string_view primitive, const Tensor& tensor, Device expected) {
  fail("{}: one operand is {} and another is on {}; move one with to(device)", primitive, tensor, expected);
}

std::vector<std::string_view> kernel_names(DeviceKind kind) {
  KernelTable& table = kernel_table();
  const std::scoped_lock lock(table.mutex);
  std::vector<std::string_view> names;
  for (const auto& [name, row] : table.rows) {
    if (row[static_cast<int>(kind)] != nullptr) names.push_back(name);
  }
  return names;
}

}  // namespace paddle_dp
