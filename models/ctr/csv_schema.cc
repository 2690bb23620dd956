// How the columns and labels of a CSV log are found from its first rows. What is not plain is asked for.
#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "models/ctr/column_roles.h"
#include "models/ctr/csv_format.h"
#include "models/ctr/formats.h"
#include "models/ctr/labels.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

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
    if (!column.is_chosen && column.role == Role::ids && is_numeric(column)) column.role = Role::numbers;
  }
}

// What the first rows have in a column.
std::vector<std::string> cells_in(const CsvLayout& layout, size_t column) {
  std::vector<std::string> cells;
  for (const CsvLayout::Row& row : layout.body) {
    if (column < row.size()) cells.push_back(row[column]);
  }
  return cells;
}

// A feature with two values looks just like a label, so the values can only suggest one.
void require_label(const CsvLayout& layout, const Schema& schema, const std::string& source) {
  if (schema.find(Role::label) != nullptr) return;
  constexpr size_t most_listed = 10;
  std::vector<std::string> candidates;
  for (size_t i = 0; i < schema.columns.size() && candidates.size() < most_listed; ++i) {
    const std::vector<std::string> cells = cells_in(layout, i);
    if (schema.columns[i].role == Role::ids && std::set(cells.begin(), cells.end()).size() <= 2)
      candidates.push_back(schema.named ? shown(schema.columns[i].name) : schema.columns[i].name);
  }
  fail<FileError>(
      "{}: it is not clear which column is the label; name it with --label{}{}", source,
      candidates.empty() ? "" : ". In the first rows, these have at most two values: ", fmt::join(candidates, ", "));
}

void infer_roles(const CsvLayout& layout, Schema& schema, const std::string& source) {
  for (size_t i = 0; i < schema.columns.size(); ++i) {
    Column& column = schema.columns[i];
    if (column.role != Role::ids || column.is_chosen) continue;
    const std::vector<std::string> cells = cells_in(layout, i);
    column.seems_multi =
        std::ranges::any_of(cells, [](const std::string& cell) { return cell.find('|') != std::string::npos; });
    try {
      column.role = infer_role(schema.named ? column.name : "", cells, schema.decimal_mark);
      column.is_inferred = true;
    } catch (const InvalidArgument& error) {
      fail<FileError>("{}: the column {} {}, or list it in --categorical or --ignore", source, shown(column.name),
                      error.what());
    }
  }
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
  if (positive.empty() ? negates(words[1], words[0]) : words[0] == label_word(positive)) std::swap(words[0], words[1]);
  require<FileError>(!positive.empty() || negates(words[0], words[1]),
                     "{} holds {} and {}; say which of them is the click with --positive", place, shown(words[0]),
                     shown(words[1]));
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

  Schema schema{.named = !layout.header.empty(), .delimiter = layout.delimiter};
  for (const std::string& name : layout.header)
    schema.columns.push_back({name, name.empty() ? Role::ignored : Role::ids});
  for (size_t i = 0; !schema.named && i < layout.width; ++i) schema.columns.push_back({std::to_string(i + 1)});
  while (schema.columns.back().name.empty()) schema.columns.pop_back();
  schema.apply(choices, source);
  if (choices.numeric.empty()) recognise_criteo(layout, schema);
  require_label(layout, schema, source);
  if (choices.infers_roles) infer_roles(layout, schema, source);
  schema.lay_out(source);
  schema.label_words = find_label_words(files, schema, choices.positive);
  return schema;
}

}  // namespace paddle_dp::models
