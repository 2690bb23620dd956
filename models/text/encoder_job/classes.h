#pragma once

#include <map>

#include "models/text/encoder_job/labelled_texts.h"

namespace paddle_dp::models {

/// The classes of a classifier. Numbers are compared by their value, and words in normal form KC, without
/// regard to ASCII case or a closing full stop.
class Classes {
 public:
  /// The labels that occur, as numbers or words in ascending order. Throws `FileError` if they cannot be classes.
  explicit Classes(const LabelledTexts& texts);
  /// A model's. If none of the names is a number, labels may also be the classes' numbers from 0.
  explicit Classes(std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }
  std::optional<int64_t> find(const std::string& label) const;
  bool has_name(const std::string& label) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, int64_t> numbers_;
};

}  // namespace paddle_dp::models
