#pragma once

#include <paddle_dp/programs/text/encoder_data.h>

namespace paddle_dp::models {

/// The texts of a table, with their labels as they are spelt there. Failures are thrown as `FileError`.
struct LabelledTexts {
  struct Row {
    int64_t line = 0;
    /// One, or the two of a pair.
    std::vector<std::string> texts;
    std::string label;
  };

  enum class Labels { needed, unused };
  /// `usual_texts` are the columns to take if the flags name none and the file has them. Where labels are unused, a
  /// file that is no table is a text on each line.
  static LabelledTexts read(const std::string& path, const EncoderFlags& flags,
                            const std::vector<std::string>& usual_texts, Labels labels);

  std::string path;
  /// By name, or else by number.
  std::vector<std::string> text_columns;
  std::string label_column;
  std::vector<Row> rows;
};

}  // namespace paddle_dp::models
