#include <algorithm>
#include <map>
#include <set>

#include "models/ctr/csv_layout.h"
#include "models/ctr/csv_rows.h"
#include "models/ctr/formats.h"
#include "models/ctr/values.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

class CsvReader : public SampleReader {
 public:
  CsvReader(const TextSource& source, const Schema& schema, Labels labels) : SampleReader(source, schema, labels) {
    std::vector<std::string> names = Schema::label_names;
    for (const Column& column : schema.columns) names.push_back(column.name);
    const CsvLayout layout = CsvLayout::of(lines.head(), names);
    rows_ = std::make_unique<CsvRows>(lines, layout.delimiter);
    for (size_t row = 0; row < layout.title_rows && next(); ++row)
      note(fmt::format("line {} is taken as a title, and skipped", line_number()));
    if (!layout.header.empty() && next() && schema.named) {
      match_names(layout.header);
    } else {
      match_places(layout.width);
    }
    if (layout.delimiter == ';') note_doubtful_points(layout.body);
  }

  bool next() final { return rows_->next(); }

  std::string_view label() { return cells()[std::ranges::find(columns_, schema.find(Role::label)) - columns_.begin()]; }

 private:
  void match_names(const CsvLayout::Row& header) {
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

  void match_places(size_t width) {
    for (const Column& column : schema.columns) {
      const bool left_out = column.role == Role::label && !is_needed(column) && width + 1 == schema.columns.size();
      if (!left_out) columns_.push_back(&column);
    }
  }

  // Where semicolons are the custom, so are points between thousands.
  void note_doubtful_points(const std::vector<CsvLayout::Row>& rows) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i] == nullptr || columns_[i]->role != Role::numbers) continue;
      std::string_view doubtful;
      const bool is_settled = std::ranges::any_of(rows, [&](const CsvLayout::Row& row) {
        if (i >= row.size() || row[i].find('.') == std::string::npos) return false;
        doubtful = row[i];
        return !could_separate_thousands(row[i], row[i].find('.'));
      });
      if (!is_settled && !doubtful.empty())
        note(fmt::format("column {}: the point in {} is read as a decimal point", i + 1, shown(doubtful)));
    }
  }

  const std::vector<std::string_view>& cells() {
    const std::vector<std::string_view>& cells = rows_->split();
    const auto is_filled = [](std::string_view cell) { return !cell.empty(); };
    if (cells.size() < columns_.size() || std::any_of(cells.begin() + std::ssize(columns_), cells.end(), is_filled)) {
      reject(fmt::format("has {} column(s), where {} are expected{}", cells.size(), columns_.size(),
                         cells.size() > columns_.size() ? "; a cell that holds the delimiter needs quotes" : ""));
    }
    return cells;
  }

  void parse_values(Sample& sample) override {
    const std::vector<std::string_view>& values = cells();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i] != nullptr) store(*columns_[i], i, 0, values[i], sample);
    }
  }

  int64_t line_number() const final { return rows_->line_number(); }

  std::unique_ptr<CsvRows> rows_;
  std::vector<const Column*> columns_;  // Of each cell; null for one that the schema lacks.
};

// Criteo's logs have a label, 13 numbers and 26 categories, and either no header or the names I1 and C1 onward.
void recognise_criteo(const CsvLayout& layout, Schema& schema) {
  constexpr size_t numbers = 13, categories = 26;
  const auto fits = [](const CsvLayout::Row& row) {
    return row.size() > numbers && parse_truth(row[0]) &&
           std::all_of(&row[1], &row[numbers] + 1, [](const std::string& cell) { return parse_number(cell); });
  };
  std::set<std::string> numeric;
  for (size_t i = 1; i <= numbers; ++i) numeric.insert(schema.named ? fmt::format("i{}", i) : std::to_string(i + 1));
  const auto is_numeric = [&](const Column& column) { return numeric.contains(column.name); };
  if (std::ranges::count_if(schema.columns, is_numeric) != numbers) return;
  if (!schema.named) {
    if (layout.width != 1 + numbers + categories || layout.body.empty() || !fits(layout.body.front())) return;
    if (schema.find(Role::label) == nullptr) schema.columns[0].role = Role::label;
  }
  for (Column& column : schema.columns) {
    if (column.role == Role::ids && is_numeric(column)) column.role = Role::numbers;
  }
}

// The first or the last column, if only one of them has no more than two values.
void guess_label(const CsvLayout& layout, Schema& schema) {
  std::vector<size_t> candidates;
  for (const size_t i : {size_t{0}, schema.columns.size() - 1}) {
    std::set<std::string> values;
    for (const CsvLayout::Row& row : layout.body) {
      if (i < row.size()) values.insert(row[i]);
    }
    if (values.size() <= 2 && schema.columns[i].role == Role::ids) candidates.push_back(i);
  }
  if (candidates.size() == 1) schema.columns[candidates[0]].role = Role::label;
}

// The labels of the first rows, the commonest first. It reads on until it has seen two.
std::vector<std::pair<int64_t, std::string>> commonest_labels(const std::vector<TextSource>& files,
                                                              const Schema& schema, bool trusts_truths) {
  constexpr int64_t enough_rows = 1000;
  std::map<std::string, int64_t> counts;
  int64_t rows = 0;
  const auto has_enough = [&] {
    return rows >= enough_rows && (counts.size() >= 2 || (trusts_truths && parse_truth(counts.begin()->first)));
  };
  for (auto file = files.begin(); file != files.end() && !has_enough(); ++file) {
    for (CsvReader reader(*file, schema, Labels::read); !has_enough() && reader.next();) {
      const std::string word = label_word(reader.label());
      if (word.empty()) continue;
      ++counts[word];
      ++rows;
    }
  }
  std::vector<std::pair<int64_t, std::string>> labels;
  labels.reserve(counts.size());
  for (const auto& [word, count] : counts) labels.emplace_back(count, word);
  std::ranges::sort(labels, std::greater{});
  return labels;
}

std::vector<std::string> find_label_words(const std::vector<TextSource>& files, const Schema& schema,
                                          const std::string& positive) {
  const auto labels = commonest_labels(files, schema, positive.empty());
  if (labels.empty()) return {};
  const std::string place =
      fmt::format("{}: the label's column, {},", files[0].name, shown(schema.find(Role::label)->name));
  constexpr size_t most_with_mistakes = 4;
  if (labels.size() > most_with_mistakes) {
    fail<FileError>("{} has {} values in its first rows, such as {}, and not two; choose --label by name or from 1",
                    place, labels.size(), shown(labels[2].second));
  }
  const auto is_truth = [](const auto& label) { return parse_truth(label.second).has_value(); };
  if (positive.empty() && std::ranges::any_of(labels, is_truth)) return {};
  require<FileError>(labels.size() >= 2, "{} is {} in every row", place, shown(labels[0].second));
  std::vector words{labels[0].second, labels[1].second};
  std::ranges::sort(words);
  if (words[0] == label_word(positive)) std::swap(words[0], words[1]);
  require<FileError>(positive.empty() || words[1] == label_word(positive), "{} holds {} and {}, but --positive is {}",
                     place, shown(words[0]), shown(words[1]), shown(positive));
  return words;
}

}  // namespace

Schema csv_schema(const std::vector<TextSource>& files, const ColumnChoices& choices) {
  std::vector<std::string> names = Schema::label_names;
  names.push_back(folded(choices.label));
  const std::string& source = files[0].name;
  const CsvLayout layout = CsvLayout::of(LineReader(files[0]).head(), names);
  require<FileError>(layout.width > 1, "{}: has no columns separated by commas, semicolons or tabs", source);

  Schema schema{.named = !layout.header.empty()};
  for (const std::string& name : layout.header)
    schema.columns.push_back({name, name.empty() ? Role::ignored : Role::ids});
  for (size_t i = 0; !schema.named && i < layout.width; ++i) schema.columns.push_back({std::to_string(i + 1)});
  while (schema.columns.back().name.empty()) schema.columns.pop_back();
  schema.apply(choices, source);
  if (choices.numeric.empty()) recognise_criteo(layout, schema);
  if (schema.find(Role::label) == nullptr) guess_label(layout, schema);
  schema.lay_out(source);
  schema.label_words = find_label_words(files, schema, choices.positive);
  return schema;
}

std::unique_ptr<SampleReader> open_csv(const TextSource& source, const Schema& schema, Labels labels) {
  return std::make_unique<CsvReader>(source, schema, labels);
}

}  // namespace paddle_dp::models
