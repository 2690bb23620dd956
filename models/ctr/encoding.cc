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

template <class Number>
Number signed_logarithm(Number number) {
  return std::copysign(std::log1p(std::abs(number)), number);
}

float standardised(double value, double mean, double deviation, double limit) {
  if (std::isnan(value)) return 0;
  return static_cast<float>(std::clamp((value - mean) / (deviation == 0 ? 1 : deviation), -limit, limit));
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

// The limits keep a value that is far from all of the training data from swamping the other inputs. No training sample
// reaches `most_deviations`, as none of n samples is more than sqrt(n) deviations from their mean.
std::vector<double> Encoding::limits() const {
  constexpr double most_deviations = 1e6, most_deviations_of_time = 2;
  std::vector<double> all = deviations;
  for (double& each : all) each = each == 0 ? 1 : most_deviations;
  // Later times always lie beyond the training data's, which are within 1.73 deviations if they are evenly spread.
  for (const int64_t j : times) all[j] = std::min(all[j], most_deviations_of_time);
  return all;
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
  const std::vector<double> largest = limits();
  std::vector<uint8_t> kept;
  for (int64_t i = 0; i < count; ++i) {
    for (const Sample::Id& id : samples[i].ids)
      rows.data<int64_t>()[next_in_bag[i * fields + id.field]++] =
          table_rows > 0 ? scaled_below(id.key, table_rows) : static_cast<int64_t>(id.key);
    auto* const own = numbers.data<float>() + i * means.size();
    for (size_t j = 0; j < means.size(); ++j)
      own[j] = standardised(transformed(samples[i].numbers[j]), means[j], deviations[j], largest[j]);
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
