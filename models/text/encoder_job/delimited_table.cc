#include "models/text/encoder_job/delimited_table.h"

#include <map>

#include <absl/strings/str_split.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/lines/csv_rows.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

using TableRows = std::vector<TextTable::Row>;

constexpr ptrdiff_t most_title_rows = 20;

void append_row(TableRows& rows, int64_t line, const auto& cells) {
  TextTable::Row& row = rows.emplace_back(TextTable::Row{line});
  for (const auto& cell : cells) row.cells.emplace_back(trimmed({cell.data(), cell.size()}));
}

void append_csv_rows(TableRows& rows, const TextSource& text, char delimiter) {
  LineReader lines(text);
  for (CsvRows csv(lines, delimiter); csv.next();) append_row(rows, csv.line_number(), csv.split());
}

// Quotes mean nothing here.
TableRows rows_between_tabs(const TextSource& text) {
  TableRows rows;
  LineReader lines(text);
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(*line).empty()) continue;
    const std::vector<std::string> cells = absl::StrSplit(std::string(*line), absl::MaxSplits('\t', most_columns));
    append_row(rows, lines.number(), cells);
  }
  return rows;
}

struct CommonWidth {
  size_t rows = 0, cells = 1;
  auto operator<=>(const CommonWidth&) const = default;
};

// The most frequent number of cells above 1.
CommonWidth common_width(const TableRows& rows) {
  std::map<size_t, size_t> rows_of_width;
  CommonWidth best;
  for (const TextTable::Row& row : rows) {
    if (row.cells.size() > 1) best = std::max(best, {++rows_of_width[row.cells.size()], row.cells.size()});
  }
  return best;
}

// Files that were joined with `cat` repeat their header, and its byte-order mark.
bool repeats(TextTable::Row row, const TextTable::Row& header) {
  if (row.cells[0]->starts_with(byte_order_mark)) row.cells[0]->erase(0, byte_order_mark.size());
  return row.cells == header.cells;
}

// It is the first full row or one above that, with a name that is not also a value of its column.
TableRows::const_iterator find_header(const TableRows& rows, const std::vector<std::string>& names) {
  const auto is_header = [&](const TextTable::Row& row) {
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const auto has_same_value = [&](const TextTable::Row& other) {
        return i < other.cells.size() && other.cells[i] == row.cells[i] && !repeats(other, row);
      };
      if (std::ranges::count(names, folded(*row.cells[i])) > 0 && std::ranges::none_of(rows, has_same_value))
        return true;
    }
    return false;
  };
  const auto full = std::ranges::find_if(rows, [width = common_width(rows).cells](const TextTable::Row& row) {
    return 2 * (row.cells.size() - std::ranges::count(row.cells, "")) > width;
  });
  if (full != rows.end() && is_header(*full)) return full;
  const auto end = rows.begin() + std::min(full - rows.begin(), most_title_rows);
  const auto above = std::find_if(rows.begin(), end, is_header);
  return above == end ? rows.end() : above;
}

// Texts are full of commas, so a header counts for more than rows of equal width do. One column counts as TSV.
char choose_delimiter(const TextSource& text, const std::vector<std::string>& names) {
  const TextSource head = LineReader(text).head();
  std::tuple<bool, CommonWidth> best;
  char chosen = '\t';
  bool is_one_column = false;
  for (const char delimiter : {'\t', ',', ';'}) {
    TableRows rows = delimiter == '\t' ? rows_between_tabs(head) : TableRows{};
    try {
      if (delimiter != '\t') append_csv_rows(rows, head, delimiter);
    } catch (const FileError&) {  // The head may end inside a cell. A broken row is reported when all are read.
    }
    const auto header = find_header(rows, names);
    is_one_column |= header != rows.end() && header->cells.size() == 1;
    const std::tuple score{header != rows.end() && header->cells.size() > 1, common_width(rows)};
    if (score <= best) continue;
    best = score;
    chosen = delimiter;
  }
  return is_one_column && !std::get<bool>(best) ? '\t' : chosen;
}

bool is_properly_quoted(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return false;
  cell = cell.substr(1, cell.size() - 2);
  for (size_t quote = cell.find('"'); quote != std::string::npos; quote = cell.find('"', quote + 2)) {
    if (cell.substr(quote, 2) != R"("")") return false;
  }
  return true;
}

// Spreadsheets and pandas quote every cell that has a quote or a line end. GLUE's files and `cut` quote nothing, so a
// quote there may never be closed. They are told by that: all their lines are whole rows, and some quote is stray.
bool is_unquoted(const TableRows& rows) {
  const size_t width = common_width(rows).cells;
  const auto has_width = [&](const TextTable::Row& row) { return row.cells.size() == width; };
  const auto has_stray_quote = [](const TextTable::Row& row) {
    return std::ranges::any_of(
        row.cells, [](const auto& cell) { return cell->find('"') != std::string::npos && !is_properly_quoted(*cell); });
  };
  const auto body = std::ranges::find_if(rows, has_width);
  return std::all_of(body, rows.end(), has_width) && std::any_of(body, rows.end(), has_stray_quote);
}

TableRows split_into_rows(const TextSource& text, char delimiter) {
  TableRows rows;
  if (delimiter == '\t') rows = rows_between_tabs(text);
  if (is_unquoted(rows)) return rows;
  rows.clear();
  append_csv_rows(rows, text, delimiter);
  return rows;
}

}  // namespace

TextTable read_delimited_table(const TextSource& text, const std::vector<std::string>& names) {
  const char delimiter = choose_delimiter(text, names);
  TextTable table{.path = text.name, .rows = split_into_rows(text, delimiter)};
  TableRows& rows = table.rows;
  require<FileError>(!rows.empty(), "{}: is empty", text.name);
  table.columns.resize(common_width(rows).cells);
  if (const auto found = find_header(rows, names); found != rows.end()) {
    const TextTable::Row header = std::move(rows[found - rows.begin()]);
    table.columns.clear();
    for (const std::optional<std::string>& cell : header.cells) table.columns.push_back(folded(*cell));
    while (table.columns.back().empty()) table.columns.pop_back();
    rows.erase(rows.begin(), found + 1);
    std::erase_if(rows, [&](const TextTable::Row& row) { return repeats(row, header); });
  }
  const size_t width = table.columns.size();
  for (TextTable::Row& row : rows) {
    while (row.cells.size() > width && row.cells.back()->empty()) row.cells.pop_back();
    require<FileError>(row.cells.size() == width, "{}: line {}: has {} cell(s), and the table has {} column(s){}",
                       text.name, row.line, row.cells.size(), width,
                       row.cells.size() > width ? "; a text that holds the delimiter must be in quotes" : "");
  }
  return table;
}

}  // namespace paddle_dp::models
