#pragma once

#include <paddle_dp/nn.h>
#include <paddle_dp/pretrained.h>

#include "models/text/json.h"

namespace paddle_dp {

using ActivationFunction = Variable (*)(const Variable&);

/// A config.json, or an object in one. A value that is missing or null has the given default. Refusals are
/// `InvalidArgument`s that name the key.
class Config {
 public:
  /// Refuses quantised models.
  static Config parse(const std::string& text);
  explicit Config(Json values) : values_(std::move(values)) {}

  const Json& values() const { return values_; }
  const Json& operator[](const char* key) const { return member(values_, key); }

  /// From 1 to 2^24.
  int64_t size(const char* key, std::optional<int64_t> otherwise = {}) const;
  /// Not negative.
  double number(const char* key, std::optional<double> otherwise = {}) const;
  bool flag(const char* key, bool otherwise) const;
  std::string word(const char* key, const std::string& otherwise) const;
  ActivationFunction activation(const char* key, const std::string& otherwise) const;
  /// Refuses any other value.
  void allow_only(const char* key, const Json& supported) const;

 private:
  Json values_;
};

/// Refuses a config whose model would be far larger than the stored weights, before that is allocated.
void require_weights_for(const Pretrained& stored);

/// Loads the stored weights into the model, and blames the file if they do not fit.
void load_published_weights(const PublishedModel& model, const Pretrained& stored);

}  // namespace paddle_dp
