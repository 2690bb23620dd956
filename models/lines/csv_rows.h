#pragma once

#include <memory>

#include <paddle_dp/programs/datasets/lines.h>

struct csv_parser;

namespace paddle_dp::models {

/// The rows of CSV text, which libcsv splits into cells. A quoted cell may span lines.
class CsvRows {
 public:
  /// `lines` must outlive this. With `is_live`, every line that is not blank is one row, so none waits for the next.
  CsvRows(LineReader& lines, char delimiter, bool is_live = false);

  /// Moves to the next row that has a filled cell, without splitting it. False at the end.
  bool next();
  /// Passes over later copies of the current row, which is a header, as joined files have them.
  void skip_copies() { header_ = row_; }
  /// The current row's first line.
  int64_t line_number() const { return line_number_; }
  /// The current row's cells, trimmed. Valid until the next call.
  const std::vector<std::string_view>& split();

 private:
  bool try_split();
  void split_without_quotes();

  LineReader& lines_;
  char delimiter_;
  bool is_live_;
  std::string header_;
  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  std::string_view row_;
  int64_t line_number_ = 0;
  std::string joined_lines_, cell_text_;
  size_t cell_text_used_ = 0;
  std::vector<std::string_view> cells_;
};

}  // namespace paddle_dp::models
