#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <paddle_dp/programs/ctr/schema.h>
#include <paddle_dp/programs/ctr/values.h>
#include <paddle_dp/programs/datasets/lines.h>
#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

Column* column_named(Schema& schema, const std::string& name) {
  const auto found = std::ranges::find(schema.columns, name, &Column::name);
  return found == schema.columns.end() ? nullptr : &*found;
}

Column& chosen_column(Schema& schema, const std::string& choice, uint64_t first_number, const std::string& source) {
  if (Column* column = schema.named ? column_named(schema, folded(choice)) : nullptr) return *column;
  const size_t count = schema.columns.size();
  if (const std::optional<uint64_t> number = parse_whole(trimmed(choice));
      number && schema.format != LogFormat::pairs) {
    require<FileError>(*number - first_number < count, "{}: has the columns {} to {}, so there is no column {}", source,
                       first_number, first_number + count - 1, *number);
    return schema.columns[*number - first_number];
  }
  require<FileError>(schema.named, "{}: has no header with the column {}; choose columns by their numbers, from 1",
                     source, shown(choice));
  std::string names;
  for (size_t i = 0; i < std::min<size_t>(count, 50); ++i) names += ' ' + shown(schema.columns[i].name);
  fail<FileError>("{}: has no column {}; it has{}", source, shown(choice), names);
}

}  // namespace

const std::vector<std::string> Schema::label_names{"label", "click", "clicked", "is_click", "clk", "target"};

const Column* Schema::find(Role role) const {
  const auto found = std::ranges::find(columns, role, &Column::role);
  return found == columns.end() ? nullptr : &*found;
}

void Schema::apply(const ColumnChoices& choices, const std::string& source) {
  std::vector<std::pair<std::string, Role>> roles{
      {choices.label, Role::label}, {choices.mask, Role::mask}, {choices.cmatch_rank, Role::cmatch_rank}};
  for (const std::string& choice : choices.numeric) roles.emplace_back(choice, Role::numbers);
  for (const std::string& choice : choices.categorical) roles.emplace_back(choice, Role::ids);
  for (const std::string& choice : choices.ignored) roles.emplace_back(choice, Role::ignored);
  for (const std::string& choice : choices.multi) roles.emplace_back(choice, Role::lists);
  for (const std::string& choice : choices.time) roles.emplace_back(choice, Role::time);
  require(format == LogFormat::csv || (choices.multi.empty() && choices.time.empty()),
          "--multi and --time are only for CSV");
  const bool from_zero = choices.group == "0" || choices.kept == "0" ||
                         std::ranges::any_of(roles, [](const auto& role) { return role.first == "0"; });
  if (!choices.group.empty()) chosen_column(*this, choices.group, from_zero ? 0 : 1, source).is_group = true;
  if (!choices.kept.empty()) {
    // The rows to predict may have an id that the training data lacks.
    if (format == LogFormat::csv && named && column_named(*this, folded(choices.kept)) == nullptr &&
        !parse_whole(choices.kept))
      columns.push_back({.name = folded(choices.kept), .role = Role::ignored, .is_only_kept = true});
    chosen_column(*this, choices.kept, from_zero ? 0 : 1, source).is_kept = true;
  }

  std::map<const Column*, Role> chosen;
  for (const auto& [choice, role] : roles) {
    if (trimmed(choice).empty()) continue;
    Column& column = chosen_column(*this, choice, from_zero ? 0 : 1, source);
    require(chosen.emplace(&column, role).first->second == role, "the column {} was chosen for two purposes",
            shown(choice));
    column.role = role;
    column.is_chosen = true;
  }
  if (!choices.decimal.empty()) decimal_mark = choices.decimal == "comma" ? DecimalMark::comma : DecimalMark::point;
  if (find(Role::label) != nullptr) return;
  for (const std::string& name : label_names) {
    Column* column = column_named(*this, name);
    if (column == nullptr || column->is_chosen) continue;
    if (const Column* other = find(Role::label)) {
      fail<FileError>("{}: either of the columns {} and {} could be the label; name it with --label", source,
                      shown(other->name), shown(name));
    }
    column->role = Role::label;
  }
}

void Schema::lay_out(const std::string& source) {
  require<FileError>(std::ssize(columns) <= most_columns, "{}: has {} columns, and the limit is {}", source,
                     columns.size(), most_columns);
  require<FileError>(find(Role::label) != nullptr,
                     "{}: it is not clear which column is the label; name it with --label", source);
  std::map<std::string_view, Column*> by_name;
  for (Column& column : columns) {
    if (column.name.empty()) continue;
    require<FileError>(by_name.emplace(column.name, &column).second, "{}: has two columns named {}", source,
                       shown(column.name));
  }
  fields = numbers = 0;
  for (const auto& [name, column] : by_name) {
    column->salt = XXH3_64bits(name.data(), name.size());
    if (column->has_ids()) column->field = fields++;
    if (column->role != Role::numbers && column->role != Role::time) continue;
    require<FileError>(column->values >= 0 && column->values <= most_numbers - numbers,
                       "{}: has more numbers in a sample than the limit of {}", source, most_numbers);
    column->first_number = numbers;
    numbers += std::max<int64_t>(column->values, 1);
  }
  require<FileError>(fields + numbers > 0, "{}: has no column to learn from besides the label", source);
}

}  // namespace paddle_dp::models
