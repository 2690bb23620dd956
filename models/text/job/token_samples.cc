#include "models/text/job/token_samples.h"

#include <fmt/core.h>

#include "runtime/core/stored_file.h"

namespace paddle_dp::models {

NamedTensors packed(std::span<const TokenSample> samples, Marks marks) {
  std::vector<int64_t> tokens, of_tokens, labels, offsets{0};
  for (const TokenSample& sample : samples) {
    tokens.insert(tokens.end(), sample.tokens.begin(), sample.tokens.end());
    of_tokens.insert(of_tokens.end(), sample.marks.begin(), sample.marks.end());
    labels.push_back(sample.label);
    offsets.push_back(std::ssize(tokens));
  }
  NamedTensors fields{{"tokens", Tensor::from(tokens)},
                      {"offsets", Tensor::from(offsets)},
                      {"labels", Tensor::from(marks == Marks::labels ? of_tokens : labels)}};
  if (marks == Marks::types) fields["types"] = Tensor::from(of_tokens);
  return fields;
}

NamedTensors TokenSamples::load(const LoadRequest& request) const {
  std::vector<TokenSample> chosen;
  for (const int64_t id : request.ids) chosen.push_back(samples_[id]);
  return packed(chosen, marks_);
}

std::string TokenSamples::fingerprint() const {
  Checksum checksum;
  for (const TokenSample& sample : samples_) {
    checksum.add(fmt::format("{} {}:", sample.tokens.size(), sample.label));
    for (const std::vector<int32_t>* numbers : {&sample.tokens, &sample.marks})
      checksum.add({reinterpret_cast<const char*>(numbers->data()), numbers->size() * sizeof(int32_t)});
  }
  return fmt::format("{:016x}", checksum.value());
}

}  // namespace paddle_dp::models
