#include "models/text/job/text_table.h"

#include <fmt/format.h>

#include "models/text/json.h"

namespace paddle_dp::models {

TextTable TextTable::of_json_lines(const TextInput& input) {
  TextTable table{.path = input.path(), .columns_have_order = false};
  LineReader lines = input.lines();
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(*line).empty()) continue;
    const Json object = Json::parse(*line, nullptr, /*allow_exceptions=*/false);
    require<FileError>(object.is_object(), "{}: line {}: is not one whole JSON object", table.path, lines.number());
    std::map<std::string, std::optional<std::string>> values;
    for (const auto& [key, value] : object.items()) {
      std::optional<std::string>& text = values[folded(key)];
      if (value.is_primitive() && !value.is_null()) text = value.is_string() ? value.get<std::string>() : value.dump();
    }
    if (table.rows.empty()) {
      constexpr size_t most_keys = 256;
      require<FileError>(values.size() <= most_keys, "{}: line {}: has more than {} keys", table.path, lines.number(),
                         most_keys);
      for (const auto& [key, text] : values) table.columns.push_back(key);
    }
    Row& row = table.rows.emplace_back(Row{lines.number()});
    for (const std::string& key : table.columns) row.cells.push_back(std::move(values[key]));
  }
  require<FileError>(!table.rows.empty(), "{}: is empty", table.path);
  return table;
}

std::optional<size_t> TextTable::find(const std::string& column) const {
  const std::string name = folded(column);
  const int64_t count = name.empty() ? 0 : std::ranges::count(columns, name);
  require<FileError>(count <= 1, "{}: has {} columns named {}; give the number of one", path, count, shown(column));
  if (count == 1) return std::ranges::find(columns, name) - columns.begin();
  for (size_t i = 0; columns_have_order && i < columns.size(); ++i) {
    if (name == std::to_string(i + 1)) return i;
  }
  return std::nullopt;
}

const std::string& TextTable::cell(const Row& row, size_t column) const {
  if (!row.cells[column])
    fail<FileError>("{}: line {}: needs one text or number under {}", path, row.line, shown(columns[column]));
  return *row.cells[column];
}

std::string TextTable::listed_columns() const {
  constexpr size_t most_listed = 12;
  const bool has_header = rows.empty() || !columns_have_order || !std::ranges::all_of(columns, &std::string::empty);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(columns.size(), most_listed); ++i)
    names.push_back(shown(has_header ? columns[i] : *rows[0].cells[i]));
  return fmt::format("{}{}{}", has_header ? "" : "no known names; its first row is ", fmt::join(names, ", "),
                     columns.size() > most_listed ? " and more" : "");
}

}  // namespace paddle_dp::models
