#pragma once

#include "tests/launcher/launch.h"
#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"

namespace paddle_dp::test {

inline Words observed_rank(const std::string& part) {
  return Words{built("tests/bin/observed_rank")} + launcher::split_words(part);
}

/// The awkward name that it uses, with U+FFFD in place of the byte that is not UTF-8.
inline constexpr const char* awkward_name_as_text = "\"a\\b\" </script>\n\uFFFD é";

class ObservedTraining : public TrainingProgram {
 protected:
  ObservedTraining() : TrainingProgram("train-mnist --data . --batch 10") { write_idx_folder(folder); }
};

inline int occurrences(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return static_cast<int>(std::distance(std::sregex_iterator(text.begin(), text.end(), expression), {}));
}

}  // namespace paddle_dp::test
