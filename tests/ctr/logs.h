#pragma once

#include <fmt/format.h>

#include "models/ctr/formats.h"

namespace paddle_dp::test {

inline models::TextSource log_of(const std::string& text) { return models::TextSource::in_memory("log", text); }

inline std::vector<models::Sample> samples_in(const std::string& text, const models::Schema& schema,
                                              models::Labels labels = models::Labels::read) {
  std::vector<models::Sample> samples;
  for (const auto reader = models::SampleReader::open(log_of(text), schema, labels); reader->next();)
    reader->parse(samples.emplace_back());
  return samples;
}

/// All that the samples hold, a line for each, with the ids in the order of their fields.
inline std::string listed(std::vector<models::Sample> samples) {
  std::string lines;
  for (models::Sample& sample : samples) {
    std::ranges::stable_sort(sample.ids, {}, &models::Sample::Id::field);
    lines += fmt::format("{:d} [{}]", sample.clicked, fmt::join(sample.numbers, " "));
    for (const models::Sample::Id& id : sample.ids) lines += fmt::format(" {}:{:x}", id.field, id.key);
    lines += '\n';
  }
  return lines;
}

}  // namespace paddle_dp::test
