#include "models/ctr/csv_layout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <paddle_dp/error.h>
#include <paddle_dp/programs/ctr/values.h>

#include "models/ctr/labels.h"
#include "models/lines/csv_rows.h"

namespace paddle_dp::models {
namespace {

using CsvRow = CsvLayout::Row;

// Stops at a broken row, which the reader reports when it gets there. With no row to judge by, that is now.
std::vector<CsvRow> first_rows(const TextSource& head, char delimiter, std::exception_ptr& failure,
                               bool is_live = false) {
  LineReader lines(head);
  CsvRows rows(lines, delimiter, is_live);
  std::vector<CsvRow> found;
  try {
    while (rows.next()) {
      CsvRow row;
      for (const std::string_view cell : rows.split()) row.push_back(folded(cell));
      found.push_back(std::move(row));
    }
  } catch (const FileError&) {
    if (found.empty()) failure = std::current_exception();
  }
  return found;
}

// The delimiter is the one that gives most rows one width of several cells.
CsvLayout split_best(const TextSource& head) {
  CsvLayout best;
  std::pair<size_t, size_t> best_score;
  std::exception_ptr failure;
  for (const char delimiter : {'\t', ';', ','}) {
    const std::vector<CsvRow> rows = first_rows(head, delimiter, failure);
    std::map<size_t, size_t> rows_of_width;
    for (const CsvRow& row : rows) ++rows_of_width[row.size()];
    for (const auto& [width, count] : rows_of_width) {
      const std::pair score{width > 1 ? count : 0, width};
      if (score <= best_score) continue;
      best_score = score;
      best = {.delimiter = delimiter, .width = width, .body = rows};
    }
  }
  if (failure && best.width <= 1) std::rethrow_exception(failure);
  return best;
}

std::optional<double> number_with_either_mark(const std::string& cell) {
  const std::optional<double> number = parse_number(cell, DecimalMark::point);
  return number ? number : parse_number(cell, DecimalMark::comma);
}

bool is_numeral(const std::string& cell) { return !std::isnan(number_with_either_mark(cell).value_or(NAN)); }
bool is_wording(const std::string& cell) { return !number_with_either_mark(cell); }
size_t filled_cells(const CsvRow& row) { return row.size() - std::ranges::count(row, ""); }

// A header has a known name that is no value of its column, or else words throughout, one of them above numbers.
bool is_header(const CsvRow& row, std::span<const CsvRow> below, const std::set<std::string>& names) {
  const bool has_numeral = std::ranges::any_of(row, is_numeral);
  for (size_t i = 0; i < row.size(); ++i) {
    if (!is_wording(row[i])) continue;
    const auto count_below = [&](const auto& holds) {
      return std::ranges::count_if(below, [&](const CsvRow& other) { return i < other.size() && holds(other[i]); });
    };
    if (count_below([&](const std::string& cell) { return cell == row[i]; }) > 1) continue;
    if (count_below([&](const std::string& cell) { return negates(cell, row[i]); }) > 0) continue;
    if (names.contains(row[i])) return true;
    if (!has_numeral && count_below(is_numeral) > 10 * count_below(is_wording)) return true;
  }
  return false;
}

}  // namespace

CsvLayout CsvLayout::of_line(std::string_view line, char delimiter) {
  CsvLayout layout{delimiter};
  std::exception_ptr reported_by_reader;
  std::vector<Row> rows =
      first_rows(TextSource::in_memory("", std::string(line)), layout.delimiter, reported_by_reader, true);
  if (!rows.empty()) layout.header = std::move(rows[0]);
  layout.width = layout.header.size();
  return layout;
}

CsvLayout CsvLayout::of(const TextSource& head, const std::vector<std::string>& names) {
  CsvLayout layout = split_best(head);
  std::vector<Row>& rows = layout.body;
  const auto full = std::ranges::find_if(rows, [&](const Row& row) { return 2 * filled_cells(row) > layout.width; });
  auto data = full;
  if (full != rows.end() && is_header(*full, {full + 1, rows.end()}, {names.begin(), names.end()})) {
    layout.header = *data++;
    layout.title_rows = full - rows.begin();
  } else {
    // Without a header to end it, only a lone piece of text can be told from a damaged row.
    data = std::find_if(rows.begin(), full, [&](const Row& row) {
      return filled_cells(row) > 1 || std::ranges::none_of(row, is_wording) || (row.size() == 2 && layout.width == 2);
    });
    layout.title_rows = data - rows.begin();
  }
  rows.erase(rows.begin(), data);
  std::erase(rows, layout.header);
  return layout;
}

}  // namespace paddle_dp::models
