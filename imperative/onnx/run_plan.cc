#include "imperative/onnx/run_plan.h"

#include "runtime/base/check.h"
#include "runtime/core/axis.h"

namespace paddle_dp::onnx {
namespace {

// An axis is made longer than twice its example only while the input has at most so many elements.
constexpr int64_t most_elements = 1 << 21;

}  // namespace

RunPlan::RunPlan(const std::vector<Input>& inputs, const std::map<std::string, SizeLimits>& limits) {
  for (const Input& input : inputs) {
    require(static_cast<bool>(input.example), "export: the input '{}' has no example", input.name);
    for (const auto& [number, name] : input.dynamic_axes) {
      const int64_t size = input.example.size(axis_of("export", input.example, number));
      require(!name.empty(), "export: a dynamic axis of '{}' has no name", input.name);
      auto axis = std::ranges::find(axes_, name, &Axis::name);
      if (axis == axes_.end()) axis = axes_.insert(axis, {name, input.name, size});
      require(axis->example == size,
              "export: the axis '{}' has the size {} in '{}', but {} in '{}'. Give each a name of its own", name,
              axis->example, axis->first_input, size, input.name);
      axis->elements = std::max(axis->elements, input.example.shape().with(number, 1).numel());
    }
  }
  for (const auto& [name, given] : limits) {
    const auto axis = std::ranges::find(axes_, name, &Axis::name);
    require(axis != axes_.end(), "export: there are limits for '{}', but no input has such an axis", name);
    require(given.multiple > 0 && given.most / given.multiple >= 5,
            "export: the limits of '{}' must allow five sizes, not multiples of {} up to {}. Make it a fixed axis",
            name, given.multiple, given.most);
    axis->limits = given;
  }
  std::set<int64_t> used;
  for (Axis& axis : axes_) choose_sizes(axis, used);
}

// It counts in multiples.
void RunPlan::choose_sizes(Axis& axis, std::set<int64_t>& used) {
  constexpr int64_t usual_long_size = 131, most_long_size = 1024;
  const int64_t unit = axis.limits.multiple, most = axis.limits.most / unit;
  const int64_t base = std::clamp<int64_t>(axis.example / unit, 2, std::max<int64_t>((most - 3) / 2, 2));
  const int64_t wanted = axis.limits.most <= most_long_size ? most : (usual_long_size / unit + 1) | 1;
  const int64_t long_size = std::max(2 * base + 3, std::min(wanted, most_elements / axis.elements / unit));
  const std::array wishes{base, long_size, base + base / 2 + 3, base + 1};
  for (size_t i = 0; i < wishes.size(); ++i) {
    int64_t size = wishes[i];
    while (used.contains(size * unit)) size += 2;
    if (size > most) {
      for (size = most; size > 2 && used.contains(size * unit);) --size;
      while (std::ranges::count(axis.sizes, size * unit) > 0) ++size;
    }
    used.insert(axis.sizes[i] = size * unit);
  }
}

std::vector<std::string> RunPlan::axis_names() const {
  std::vector<std::string> names(axes_.size());
  std::ranges::transform(axes_, names.begin(), &Axis::name);
  return names;
}

AxisSizes RunPlan::all_at(size_t which) const {
  AxisSizes sizes;
  for (const Axis& axis : axes_) sizes[axis.name] = axis.sizes[which];
  return sizes;
}

std::vector<AxisSizes> RunPlan::first_runs() const {
  std::vector runs{all_at(0)};
  for (const Axis& axis : axes_) runs.emplace_back(all_at(0))[axis.name] = axis.sizes[1];
  runs.push_back(all_at(2));
  if (!axes_.empty()) runs.push_back(all_at(3));
  return runs;
}

std::vector<AxisSizes> RunPlan::probes(const std::set<std::string>& axes) const {
  std::vector<AxisSizes> runs;
  for (const Axis& axis : axes_) {
    if (!axes.contains(axis.name)) continue;
    const int64_t unit = axis.limits.multiple;
    const int64_t most = std::min(axis.limits.most, std::max(axis.sizes[1], most_elements / axis.elements));
    std::set<int64_t> sizes{axis.example};
    // The function may not take sizes far below its example's.
    const int64_t start = axis.example / 128 * 128;
    for (const int64_t step :
         {1, 2, 7, 16, 31, 32, 33, 45, 64, 65, 96, 97, 127, 128, 129, 166, 192, 210, 255, 256, 257, 420})
      sizes.insert((start + step + unit - 1) / unit * unit);
    for (const int64_t size : sizes) {
      AxisSizes run = all_at(runs.size() % 2 == 0 ? 0 : 3);
      const bool is_taken = std::ranges::any_of(run, [&](const auto& other) { return other.second == size; });
      if (size < std::min(axis.sizes[0], std::max<int64_t>(axis.example, 2)) || size > most || size % unit != 0 ||
          is_taken)
        continue;
      run[axis.name] = size;
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

}  // namespace paddle_dp::onnx
