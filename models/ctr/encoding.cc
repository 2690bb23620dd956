#include "models/ctr/encoding.h"

#include <cmath>
#include <numeric>

#include "models/ctr/portion.h"

namespace paddle_dp::models {
namespace {

template <class T, class Value>
Tensor one_for_each(const std::vector<Sample>& samples, const Value& value) {
  Tensor tensor = Tensor::empty({std::ssize(samples)}, dtype_of<T>());
  std::ranges::transform(samples, tensor.data<T>(), value);
  return tensor;
}

}  // namespace

float Encoding::transformed(float number) const {
  return logarithms ? std::copysign(std::log1p(std::abs(number)), number) : number;
}

Batch Encoding::batch_of(const std::vector<Sample>& samples) const {
  const int64_t count = std::ssize(samples);
  std::vector<int64_t> offsets(count * fields + 1);
  for (int64_t i = 0; i < count; ++i) {
    for (const Sample::Id& id : samples[i].ids) ++offsets[i * fields + id.field + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int64_t> next_in_bag = offsets;
  const Tensor rows = Tensor::empty({offsets.back()}, int64);
  const Tensor numbers = Tensor::empty({count, std::ssize(means)});
  auto* number = numbers.data<float>();
  for (int64_t i = 0; i < count; ++i) {
    for (const Sample::Id& id : samples[i].ids)
      rows.data<int64_t>()[next_in_bag[i * fields + id.field]++] = scaled_below(id.key, table_rows);
    for (size_t j = 0; j < means.size(); ++j) {
      const float value = transformed(samples[i].numbers[j]);
      *number++ = std::isnan(value) ? 0 : static_cast<float>((value - means[j]) / deviations[j]);
    }
  }
  const auto task_of = [&](const Sample& sample) { return first_match(tasks, sample.cmatch_rank); };
  return {{{"rows", rows},
           {"offsets", Tensor::from(offsets)},
           {"numbers", numbers},
           {"labels", one_for_each<float>(samples, &Sample::clicked)},
           {"masks", one_for_each<uint8_t>(samples, &Sample::in_mask)},
           {"cmatch_ranks", one_for_each<int64_t>(samples, &Sample::cmatch_rank)},
           {"tasks", one_for_each<int64_t>(samples, task_of)}},
          one_for_each<int64_t>(samples, &Sample::position)};
}

}  // namespace paddle_dp::models
