#pragma once

#include "models/text/job/text_input.h"

namespace paddle_dp::models {

/// Rows of texts, in memory. Failures are thrown as `FileError`, with the file and the line.
struct TextTable {
  struct Row {
    int64_t line = 0;
    /// One for each column. That of JSON has no value if its key is missing, null, a list or an object.
    std::vector<std::optional<std::string>> cells;
  };

  /// The keys of the first object are the columns.
  static TextTable of_json_lines(const TextInput& input);

  /// By its name in any case or, but for JSON, by its number from 1.
  std::optional<size_t> find(const std::string& column) const;
  /// Throws if it has no value.
  const std::string& cell(const Row& row, size_t column) const;
  /// For a message.
  std::string listed_columns() const;

  std::string path;
  /// In lower case. Without a header, they are empty.
  std::vector<std::string> columns;
  bool columns_have_order = true;
  std::vector<Row> rows;
};

}  // namespace paddle_dp::models
