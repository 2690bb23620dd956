#include "executor/sync/blocks.h"

#include <numeric>

namespace paddle_dp {
namespace {

using Indices = std::vector<size_t>;

int64_t bytes_of_all(const Plan& plan, const Indices& indices) {
  return std::transform_reduce(indices.begin(), indices.end(), int64_t{0}, std::plus{},
                               [&](size_t i) { return plan.parameters[i].bytes(); });
}

// The names have their first `common` characters in common, which are that of the module and its dot.
void cut_into_modules(const Plan& plan, const Indices& indices, size_t common, int64_t limit,
                      std::vector<Indices>& modules) {
  if (indices.size() == 1 || bytes_of_all(plan, indices) <= limit) return modules.push_back(indices);
  std::vector<std::pair<std::string, Indices>> children;
  std::map<std::string, size_t> places;
  for (const size_t i : indices) {
    const std::string& name = plan.parameters[i].name;
    const size_t dot = name.find('.', common);
    const std::string child = dot == std::string::npos ? "" : name.substr(0, dot + 1);
    const size_t place = child.empty() ? children.size() : places.try_emplace(child, children.size()).first->second;
    if (place == children.size()) children.emplace_back(child, Indices{});
    children[place].second.push_back(i);
  }
  for (const auto& [child, own] : children) cut_into_modules(plan, own, child.size(), limit, modules);
}

}  // namespace

void assign_blocks(Plan& plan, const std::vector<size_t>& sharded) {
  if (sharded.empty()) return;
  constexpr int64_t largest_module = int64_t{4} << 30;
  const int64_t total = bytes_of_all(plan, sharded);
  std::vector<Indices> modules;
  cut_into_modules(plan, sharded, 0, std::min(total / 8, largest_module), modules);
  int block = 0;
  int64_t filled = 0;
  for (const Indices& module : modules) {
    const int64_t bytes = bytes_of_all(plan, module);
    if (filled > 0 && filled + bytes > std::min(total / 16, plan.bucket_bytes)) ++block, filled = 0;
    filled += bytes;
    for (const size_t i : module) plan.placements[i].block = block;
  }
}

}  // namespace paddle_dp
