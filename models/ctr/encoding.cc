#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <paddle_dp/programs/ctr/encoding.h>

#include "models/ctr/portion.h"

namespace paddle_dp::models {
namespace {

template <class T, class Value>
Tensor one_for_each(const std::vector<Sample>& samples, const Value& value) {
  Tensor tensor = Tensor::empty({std::ssize(samples)}, dtype_of<T>());
  std::ranges::transform(samples, tensor.data<T>(), value);
  return tensor;
}

constexpr double most_deviations = 1e6;
constexpr float most_deviations_of_time = 2;

template <class Number>
Number signed_logarithm(Number number) {
  return std::copysign(std::log1p(std::abs(number)), number);
}

// The limits keep a value that is far from all of the training data from swamping the other inputs. No training sample
// reaches them, as none of n samples is more than sqrt(n) deviations from their mean.
float standardised(double value, double mean, double deviation) {
  if (std::isnan(value)) return 0;
  return static_cast<float>(deviation == 0 ? std::clamp(value - mean, -1.0, 1.0)
                                           : std::clamp((value - mean) / deviation, -most_deviations, most_deviations));
}

}  // namespace

void Encoding::follow(const Schema& schema) {
  fields = schema.fields;
  times.clear();
  for (const Column& column : schema.columns) {
    if (column.role == Role::time) times.push_back(column.first_number);
  }
}

double Encoding::transformed(double number) const {
  if (!rounds_first) return logarithms ? signed_logarithm(number) : number;
  const auto rounded = static_cast<float>(number);
  return logarithms ? signed_logarithm(rounded) : rounded;
}

double Encoding::limit_of(int64_t number) const {
  if (deviations[number] == 0) return 1;
  return std::ranges::count(times, number) > 0 ? most_deviations_of_time : most_deviations;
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
  std::vector<uint8_t> kept;
  for (int64_t i = 0; i < count; ++i) {
    for (const Sample::Id& id : samples[i].ids)
      rows.data<int64_t>()[next_in_bag[i * fields + id.field]++] =
          table_rows > 0 ? scaled_below(id.key, table_rows) : static_cast<int64_t>(id.key);
    auto* const own = numbers.data<float>() + i * means.size();
    for (size_t j = 0; j < means.size(); ++j)
      own[j] = standardised(transformed(samples[i].numbers[j]), means[j], deviations[j]);
    // Later times always lie beyond the training data's, which are within 1.73 deviations if they are evenly spread.
    for (const int64_t j : times) own[j] = std::clamp(own[j], -most_deviations_of_time, most_deviations_of_time);
    kept.insert(kept.end(), samples[i].kept.c_str(),
                samples[i].kept.c_str() + std::strlen(samples[i].kept.c_str()) + 1);
  }
  const auto task_of = [&](const Sample& sample) { return first_match(tasks, sample.cmatch_rank); };
  return {{{"ids", rows},
           {"offsets", Tensor::from(offsets)},
           {"numbers", numbers},
           {"labels", one_for_each<float>(samples, &Sample::clicked)},
           {"masks", one_for_each<uint8_t>(samples, &Sample::in_mask)},
           {"cmatch_ranks", one_for_each<int64_t>(samples, &Sample::cmatch_rank)},
           {"tasks", one_for_each<int64_t>(samples, task_of)},
           {"groups", one_for_each<int64_t>(samples, &Sample::group)},
           {"kept", Tensor::from(kept)}},
          one_for_each<int64_t>(samples, &Sample::position)};
}

}  // namespace paddle_dp::models
