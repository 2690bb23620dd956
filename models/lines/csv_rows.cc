#include "models/lines/csv_rows.h"

#include <algorithm>

#include <csv.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

void free_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

bool has_odd_quotes(std::string_view text) {
  const size_t first = text.find('"');
  return first != std::string::npos && std::ranges::count(text.substr(first), '"') % 2 == 1;
}

}  // namespace

CsvRows::CsvRows(LineReader& lines, char delimiter, bool is_live)
    : lines_(lines), delimiter_(delimiter), is_live_(is_live), parser_(new csv_parser, free_parser) {
  csv_init(parser_.get(), 0);
  csv_set_delim(parser_.get(), delimiter);
  csv_set_blk_size(parser_.get(), 64 << 10);
}

bool CsvRows::next() {
  const auto is_filler = [&](char letter) { return is_blank(letter) || letter == delimiter_ || letter == '"'; };
  const auto is_no_row = [&] {
    if (!header_.empty() && row_.substr(row_.starts_with(byte_order_mark) ? byte_order_mark.size() : 0) == header_)
      return true;
    return is_live_ ? trimmed(row_).empty() : std::ranges::all_of(row_, is_filler) && !has_odd_quotes(row_);
  };
  do {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) return false;
    row_ = *line;
  } while (is_no_row());
  line_number_ = lines_.number();
  // An odd quote either opens a cell that goes on, or stands inside a cell, as in 3.5" disk.
  if (is_live_ || !has_odd_quotes(row_) || try_split()) return true;
  joined_lines_ = row_;
  for (bool open = true; open;) {
    const std::optional<std::string_view> line = lines_.next();
    require<FileError>(line && joined_lines_.size() <= LineReader::longest_line,
                       "{}: line {}, column {}: a quote is never closed", lines_.name(), line_number_,
                       cells_.size() + 1);
    (joined_lines_ += '\n') += *line;
    open = !has_odd_quotes(*line);
  }
  row_ = joined_lines_;
  return true;
}

bool CsvRows::try_split() {
  const auto add_cell = [](void* text, size_t size, void* context) {
    CsvRows& rows = *static_cast<CsvRows*>(context);
    if (std::ssize(rows.cells_) > most_columns) return;
    char* const copy = rows.cell_text_.data() + rows.cell_text_used_;
    std::copy_n(static_cast<const char*>(text), size, copy);
    rows.cell_text_used_ += size;
    rows.cells_.push_back(trimmed({copy, size}));
  };
  cells_.clear();
  cell_text_used_ = 0;
  if (cell_text_.size() < row_.size()) cell_text_.resize(row_.size());
  // Over several lines the rules are strict, or two stray quotes would swallow the rows between them.
  const bool spans_lines = row_.data() == joined_lines_.data();
  csv_set_opts(parser_.get(), spans_lines ? CSV_STRICT : 0);
  const bool parsed = csv_parse(parser_.get(), row_.data(), row_.size(), add_cell, nullptr, this) == row_.size();
  csv_set_opts(parser_.get(), CSV_STRICT | CSV_STRICT_FINI);  // An open quote is an error only with both.
  if (parsed && csv_fini(parser_.get(), add_cell, nullptr, this) == 0) return true;
  csv_set_opts(parser_.get(), 0);
  csv_fini(parser_.get(), nullptr, nullptr, nullptr);  // Starts afresh.
  return false;
}

// Unlike libcsv, it copies nothing.
void CsvRows::split_without_quotes() {
  cells_.clear();
  for (size_t start = 0; start <= row_.size() && std::ssize(cells_) <= most_columns;) {
    const size_t end = std::min(row_.find(delimiter_, start), row_.size());
    cells_.push_back(trimmed(row_.substr(start, end - start)));
    start = end + 1;
  }
}

const std::vector<std::string_view>& CsvRows::split() {
  if (row_.find('"') == std::string::npos && row_.find('\r') == std::string::npos) {
    split_without_quotes();
  } else if (!try_split()) {
    fail<FileError>("{}: line {}, column {}: a quote is never closed, or one inside a quoted cell is not doubled",
                    lines_.name(), line_number_, cells_.size() + 1);
  }
  require<FileError>(std::ssize(cells_) <= most_columns, "{}: line {}: has more columns than the limit of {}",
                     lines_.name(), line_number_, most_columns);
  return cells_;
}

}  // namespace paddle_dp::models
