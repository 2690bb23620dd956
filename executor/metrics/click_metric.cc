#include <charconv>
#include <cmath>

#include <paddle_dp/click_metrics.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

template <class T>
std::vector<T> one_for_each_sample(const Batch& batch, const std::string& field) {
  require(batch[field].numel() == batch.size(), "ClickMetric: '{}' is {}, not one value for each of {} samples", field,
          batch[field].shape(), batch.size());
  return batch[field].to_vector<T>();
}

}  // namespace

CmatchRank CmatchRank::parse(std::string_view text, bool ignore_rank) {
  const auto number = [&](std::string_view digits, int64_t most) {
    int64_t value = -1;
    const char* end = std::from_chars(digits.begin(), digits.end(), value).ptr;
    require(end == digits.end() && value >= 0 && value <= most,
            "'{:.40}' is not a cmatch (below 2^31) and a rank (below 256), such as 222_1", text);
    return value;
  };
  const size_t gap = text.find('_');
  const int64_t cmatch = number(text.substr(0, gap), INT32_MAX);
  if (ignore_rank) return {cmatch, std::nullopt};
  require(gap != std::string_view::npos, "'{:.40}' has no rank: write it as 222_1 is, or ignore ranks", text);
  return {cmatch, number(text.substr(gap + 1), UINT8_MAX)};
}

int64_t first_match(const std::vector<CmatchRank>& entries, int64_t packed) {
  return std::ranges::find_if(entries, [&](const CmatchRank& entry) { return entry.matches(packed); }) -
         entries.begin();
}

void ClickMetric::add(const Tensor& output, const Batch& batch) {
  const int64_t entries = std::ssize(options_.entries);
  const bool multi_task = entries > 1 && output.shape() == Shape{batch.size(), entries};
  require(multi_task || output.numel() == batch.size(),
          "ClickMetric: the output {} is not a logit for each of {} samples, nor one for each of {} entries",
          output.shape(), batch.size(), entries);
  const std::vector<double> logits = output.to_vector<double>();
  const auto labels = one_for_each_sample<double>(batch, options_.label_field);
  std::vector<double> masks;
  if (!options_.mask_field.empty()) masks = one_for_each_sample<double>(batch, options_.mask_field);
  std::vector<int64_t> places;
  if (entries > 0) places = one_for_each_sample<int64_t>(batch, options_.cmatch_rank_field);

  for (int64_t i = 0; i < batch.size(); ++i) {
    require(labels[i] == 0 || labels[i] == 1, "ClickMetric: a label is {}, not 0 or 1", labels[i]);
    const int64_t entry = entries > 0 ? first_match(options_.entries, places[i]) : 0;
    if ((entries > 0 && entry == entries) || (!masks.empty() && masks[i] == 0)) continue;
    calculator_.add(1 / (1 + std::exp(-logits[multi_task ? i * entries + entry : i])), labels[i] == 1);
  }
}

Scores ClickMetric::finish(const Communicator& world) {
  Scores scores;
  for (const auto& [name, value] : calculator_.finish(world)) scores[options_.prefix + name] = value;
  return scores;
}

}  // namespace paddle_dp
