#include "runtime/base/cgroup.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>

#include "runtime/base/environment.h"

namespace paddle_dp {
namespace {

using std::filesystem::path;

bool lists_controller(std::string_view list, std::string_view controller) {
  return std::ranges::count(split_list(list), controller) > 0;
}

// Lines read "id:controllers:path". Version 2 has a single hierarchy, which names no controller.
std::optional<path> own_cgroup(const path& root, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (controller.empty() ? controllers.empty() : lists_controller(controllers, controller)) return group;
  }
  return std::nullopt;
}

// The folders of this process's cgroup and of all visible ones above it, in the version 1 hierarchy of `controller`,
// or in that of version 2 for "". A container's mount may show only a part of the hierarchy.
std::vector<path> cgroup_folders(const path& root, std::string_view controller) {
  const std::optional<path> own = own_cgroup(root, controller);
  std::vector<path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; own && std::getline(mounts, line);) {
    // "id parent device part mount-point options [tags] - type source options"
    const std::vector<std::string> fields = split_list(line, " ");
    const auto dash = std::ranges::find(fields, "-");
    if (fields.size() < 10 || fields.end() - dash < 4) continue;
    if (controller.empty() ? dash[1] != "cgroup2" : dash[1] != "cgroup" || !lists_controller(dash[3], controller)) {
      continue;
    }
    const path below = own->lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / path(fields[4]).relative_path());
    for (const path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

// "No limit" is spelled "max" or -1.
std::optional<int64_t> read_limit(std::istream& text) {
  int64_t limit = 0;
  return text >> limit && limit > 0 ? std::optional(limit) : std::nullopt;
}

std::optional<int64_t> read_limit(const path& file) {
  std::ifstream text(file);
  return read_limit(text);
}

template <class Number>
void tighten(std::optional<Number>& limit, std::optional<Number> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<double> quota_in_cores(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

// The number after the word `name`.
std::optional<int64_t> read_field(const path& file, std::string_view name) {
  std::ifstream text(file);
  for (std::string word; text >> word && word != name;) continue;
  int64_t number = 0;
  return text >> number ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> left_in_cgroup(const path& folder, const char* limit_file, const char* usage_file,
                                      const std::string& field_prefix) {
  const std::optional<int64_t> limit = read_limit(folder / limit_file);
  if (!limit || *limit >= INT64_MAX / 2) return std::nullopt;
  int64_t left = *limit - read_limit(folder / usage_file).value_or(0);
  for (const char* cache : {"active_file", "inactive_file"})
    left += read_field(folder / "memory.stat", field_prefix + cache).value_or(0);
  return left;
}

}  // namespace

int CgroupLimits::usable_cores(int visible) const {
  return std::max(1, cores && *cores < visible ? static_cast<int>(*cores) : visible);
}

CgroupLimits read_cgroup_limits(const path& root) {
  CgroupLimits limits;
  for (const path& folder : cgroup_folders(root, "")) {
    std::ifstream quota_and_period(folder / "cpu.max");
    const std::optional<int64_t> quota = read_limit(quota_and_period);
    tighten(limits.cores, quota_in_cores(quota, read_limit(quota_and_period)));
    tighten(limits.memory_bytes, read_limit(folder / "memory.max"));
  }
  for (const path& folder : cgroup_folders(root, "cpu")) {
    tighten(limits.cores,
            quota_in_cores(read_limit(folder / "cpu.cfs_quota_us"), read_limit(folder / "cpu.cfs_period_us")));
  }
  for (const path& folder : cgroup_folders(root, "memory")) {
    // Version 1 spells "no limit" as a number just below 2^63.
    const std::optional<int64_t> bytes = read_limit(folder / "memory.limit_in_bytes");
    if (bytes < INT64_MAX / 2) tighten(limits.memory_bytes, bytes);
  }
  return limits;
}

const CgroupLimits& cgroup_limits() {
  static const CgroupLimits limits = read_cgroup_limits();
  return limits;
}

int64_t memory_capacity() {
  struct sysinfo host {};
  sysinfo(&host);
  const auto memory = static_cast<int64_t>(host.totalram * host.mem_unit);
  const auto swap = static_cast<int64_t>(host.totalswap * host.mem_unit);
  return std::min(memory, cgroup_limits().memory_bytes.value_or(memory)) + swap;
}

int64_t available_memory(const path& root) {
  constexpr int64_t kib = 1024;
  std::optional<int64_t> left;
  if (const std::optional<int64_t> of_host = read_field(root / "proc/meminfo", "MemAvailable:")) left = *of_host * kib;
  for (const path& folder : cgroup_folders(root, ""))
    tighten(left, left_in_cgroup(folder, "memory.max", "memory.current", ""));
  for (const path& folder : cgroup_folders(root, "memory"))
    tighten(left, left_in_cgroup(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"));
  for (const auto& [resource, field] : {std::pair(RLIMIT_AS, "VmSize:"), {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const int64_t used = read_field(root / "proc/self/status", field).value_or(0) * kib;
    tighten(left, std::optional(static_cast<int64_t>(limit.rlim_cur) - used));
  }
  return left.value_or(INT64_MAX);
}

}  // namespace paddle_dp
