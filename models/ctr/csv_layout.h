#pragma once

#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

/// How one CSV file is laid out, judged by its first rows.
struct CsvLayout {
  using Row = std::vector<std::string>;

  /// `names` are column names that would mark a header, in lower case.
  static CsvLayout of(const TextSource& head, const std::vector<std::string>& names);
  /// By one line alone, whose cells become the `header` whether or not they are names.
  static CsvLayout of_line(std::string_view line, char delimiter);

  char delimiter = ',';
  /// The usual number of cells in a row.
  size_t width = 0;
  /// Rows above the header or, without one, above the data.
  size_t title_rows = 0;
  /// In lower case. Empty if there is none.
  Row header;
  /// The first rows of data, in lower case.
  std::vector<Row> body;
};

}  // namespace paddle_dp::models
