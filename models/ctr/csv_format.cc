#include "models/ctr/csv_format.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "models/ctr/formats.h"
#include "models/ctr/labels.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

bool could_be_label(const Schema& schema, std::string_view cell) {
  return std::isnan(parse_number(cell).value_or(0)) || parse_truth(cell) ||
         std::ranges::count(schema.label_words, label_word(cell)) > 0;
}

}  // namespace

CsvReader::CsvReader(const TextSource& source, const Schema& schema, Labels labels)
    : SampleReader(source, schema, labels) {
  std::vector<std::string> names = Schema::label_names;
  for (const Column& column : schema.columns) names.push_back(column.name);
  const CsvLayout layout = CsvLayout::of(lines.head(), names);
  rows_ = std::make_unique<CsvRows>(lines, layout.delimiter);
  skip_titles(layout, labels);
  if (!layout.header.empty() && next()) rows_->skip_copies();
  if (!layout.header.empty() && schema.named) {
    match_names(layout.header);
  } else {
    match_places(layout.width);
  }
  if (decimal_mark == DecimalMark::likely_point && has_doubtful_points(layout)) decimal_mark = DecimalMark::unknown;
}

CsvReader::CsvReader(const TextSource& source, const Schema& schema) : SampleReader(source, schema, Labels::unused) {
  const CsvLayout layout = layout_of_first_line();
  rows_ = std::make_unique<CsvRows>(lines, layout.delimiter, true);
  if (names_columns(layout.header) && next()) {
    rows_->skip_copies();
    match_names(layout.header);
  } else {
    match_places(layout.width);
    checks_label_ = true;
  }
  if (decimal_mark == DecimalMark::likely_point && has_doubtful_points(layout)) decimal_mark = DecimalMark::unknown;
}

bool CsvReader::names_columns(const CsvLayout::Row& row) const {
  const std::set<std::string_view> cells(row.begin(), row.end());
  int64_t needed = 0, named = 0;
  for (const Column& column : schema.columns) {
    needed += is_needed(column) ? 1 : 0;
    named += is_needed(column) && cells.contains(column.name) ? 1 : 0;
  }
  return schema.named && 2 * named >= needed;
}

// A cell may hold another delimiter, so that of the training data counts wherever it gives a header or a whole row.
CsvLayout CsvReader::layout_of_first_line() {
  const auto columns = static_cast<size_t>(std::ranges::count(schema.columns, false, &Column::is_only_kept));
  const char usual = schema.delimiter != '\0' ? schema.delimiter : ',';
  for (const char delimiter : {usual, ',', '\t', ';'}) {
    CsvLayout layout = CsvLayout::of_line(lines.peek(), delimiter);
    if (layout.width == columns || layout.width + 1 == columns || names_columns(layout.header)) return layout;
  }
  return CsvLayout::of_line(lines.peek(), usual);
}

std::string_view CsvReader::label() {
  return cells()[std::ranges::find(columns_, schema.find(Role::label)) - columns_.begin()];
}

void CsvReader::skip_titles(const CsvLayout& layout, Labels labels) {
  for (size_t row = 0; row < layout.title_rows && next(); ++row) {
    // A sample that needs no label may have a single filled cell, and skipping it would shift every prediction.
    if (labels == Labels::unused && layout.header.empty() && rows_->split().size() == layout.width)
      reject("could be a title or a sample; remove the title, or add a header");
    note(fmt::format("line {} is taken as a title, and skipped", line_number()));
  }
}

void CsvReader::match_names(const CsvLayout::Row& header) {
  std::map<std::string_view, const Column*> unmatched;
  for (const Column& column : schema.columns) unmatched[column.name] = &column;
  for (const std::string& name : header) {
    const auto match = unmatched.find(name);
    if (name.empty() || match == unmatched.end()) {
      columns_.push_back(nullptr);
      note(fmt::format("column {} {}, and is not used", columns_.size(),
                       name.empty() ? "has no name" : fmt::format("({}) is new to the model", shown(name))));
      continue;
    }
    if (match->second == nullptr) reject(fmt::format("two columns are named {}", shown(name)));
    columns_.push_back(std::exchange(match->second, nullptr));
  }
  for (const auto& [name, column] : unmatched) {
    if (column != nullptr && is_needed(*column)) reject(fmt::format("the header lacks the column {}", shown(name)));
  }
  while (columns_.back() == nullptr && header[columns_.size() - 1].empty()) columns_.pop_back();
}

void CsvReader::match_places(size_t width) {
  for (const Column& column : schema.columns) {
    require<FileError>(!column.is_only_kept || !is_needed(column) || width == 0,
                       "{}: has no header, and the model has no column {}", lines.name(), shown(column.name));
    if (!column.is_only_kept) columns_.push_back(&column);
  }
  const Column* label = schema.find(Role::label);
  if (!is_needed(*label) && width < columns_.size()) std::erase(columns_, label);
}

// Where semicolons or decimal commas are the custom, so are points between thousands.
bool CsvReader::has_doubtful_points(const CsvLayout& layout) const {
  const auto is_shown = [&](char mark) {
    return std::ranges::any_of(layout.body, [&](const CsvLayout::Row& row) {
      for (size_t i = 0; i < std::min(row.size(), columns_.size()); ++i) {
        if (columns_[i] != nullptr && columns_[i]->role == Role::numbers && shows_decimal_mark(row[i], mark))
          return true;
      }
      return false;
    });
  };
  return is_shown(',') || (layout.delimiter == ';' && !is_shown('.'));
}

const std::vector<std::string_view>& CsvReader::cells() {
  const std::vector<std::string_view>& cells = rows_->split();
  const auto is_filled = [](std::string_view cell) { return !cell.empty(); };
  if (cells.size() < columns_.size() || std::any_of(cells.begin() + std::ssize(columns_), cells.end(), is_filled)) {
    reject(fmt::format("has {} column(s), where {} are expected{}", cells.size(), columns_.size(),
                       cells.size() > columns_.size() ? "; a cell that holds the delimiter needs quotes" : ""));
  }
  return cells;
}

void CsvReader::parse_values(Sample& sample) {
  const std::vector<std::string_view>& values = cells();
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i] == nullptr) continue;
    if (checks_label_ && columns_[i]->role == Role::label && !could_be_label(schema, values[i]))
      reject(*columns_[i], i, shown(values[i]) + " is no label; does a row without one have a cell too many?");
    store(*columns_[i], i, 0, values[i], sample);
  }
}

std::unique_ptr<SampleReader> open_csv(const TextSource& source, const Schema& schema, Labels labels) {
  return std::make_unique<CsvReader>(source, schema, labels);
}

std::unique_ptr<SampleReader> open_live_csv(const TextSource& source, const Schema& schema) {
  return std::make_unique<CsvReader>(source, schema);
}

}  // namespace paddle_dp::models
