#include "models/text/encoder_job/classes.h"

#include <cmath>

#include <absl/strings/numbers.h>
#include <paddle_dp/programs/datasets/lines.h>

#include "models/text/tokenizer/unicode.h"
#include "runtime/base/check.h"
#include "runtime/base/utf8.h"

namespace paddle_dp::models {
namespace {

// Spreadsheets may write 1 as 1.0 or 1,00.
std::optional<double> number_in(std::string label) {
  if (label.find(',') + 4 != label.size()) std::ranges::replace(label, ',', '.');
  if (label.find_first_not_of("+-.0123456789") != std::string::npos) return std::nullopt;
  double number = 0;
  return absl::SimpleAtod(label, &number) && std::abs(number) < 1e15 ? std::optional(number + 0.0) : std::nullopt;
}

std::string compared_form(const std::string& label) {
  const std::optional<double> number = number_in(label);
  if (number) return fmt::format("{}", *number);
  std::string word = folded(tokenizing::in_normal_form(valid_utf8(label), tokenizing::NormalForm::nfkc));
  if (word.size() > 1 && word.ends_with('.')) word.pop_back();
  return word;
}

std::vector<std::string> labels_in(const LabelledTexts& texts) {
  // Numbers come before words, and each class counts its spellings.
  std::map<std::pair<double, std::string>, std::map<std::string, int64_t>> spellings;
  const LabelledTexts::Row* with_word = nullptr;
  size_t words = 0;
  for (const LabelledTexts::Row& row : texts.rows) {
    const std::optional<double> number = number_in(row.label);
    require<FileError>(!number || *number == std::floor(*number),
                       "{}: line {}: the label {} is not a whole number or a word, and train-bert does no regression",
                       texts.path, row.line, shown(row.label));
    const std::string form = compared_form(row.label);
    require<FileError>(form != "nan" && form != "#n/a",
                       "{}: line {}: the label {} marks a missing value; mend or remove such rows", texts.path,
                       row.line, shown(row.label));
    ++spellings[{number.value_or(INFINITY), form}]
               [number && row.label.find_first_not_of("0123456789") != std::string::npos ? form : row.label];
    if (!number && words++ == 0) with_word = &row;
  }
  require<FileError>(spellings.size() >= 2, "{}: every row has the label {}, and a classifier needs two classes",
                     texts.path, shown(texts.rows[0].label));
  require<FileError>(
      spellings.size() <= std::max<size_t>(texts.rows.size() / 2, 20),
      "{}: the column {} has {} different values in {} rows, so it holds no classes; name another with --label",
      texts.path, shown(texts.label_column), spellings.size(), texts.rows.size());
  if (with_word != nullptr && 2 * words < texts.rows.size()) {
    fail<FileError>("{}: line {}: the label {} is a word, but most labels are numbers; mend or remove such rows",
                    texts.path, with_word->line, shown(with_word->label));
  }
  // A spreadsheet's last row may hold the sum of the labels.
  const auto& [largest, of_largest] = *spellings.rbegin();
  const bool is_total = words == 0 && spellings.size() > 2 && of_largest.begin()->second == 1 &&
                        number_in(texts.rows.back().label) == largest.first &&
                        largest.first > 2 * std::max(std::next(spellings.rbegin())->first.first, 1.0);
  require<FileError>(!is_total,
                     "{}: line {}: the last row's label is far above all others; if it is a total, remove it",
                     texts.path, texts.rows.back().line);
  std::vector<std::string> names;
  names.reserve(spellings.size());
  for (const auto& [order, counts] : spellings)
    names.push_back(std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first);
  return names;
}

}  // namespace

Classes::Classes(const LabelledTexts& texts) : names_(labels_in(texts)) {
  for (const std::string& name : names_) numbers_.emplace(compared_form(name), numbers_.size());
}

Classes::Classes(std::vector<std::string> names) : names_(std::move(names)) {
  const bool has_numbers =
      std::ranges::any_of(names_, [](const std::string& name) { return number_in(name).has_value(); });
  for (size_t i = 0; i < names_.size(); ++i) {
    numbers_.emplace(compared_form(names_[i]), i);
    if (!has_numbers) numbers_.emplace(std::to_string(i), i);
  }
}

std::optional<int64_t> Classes::find(const std::string& label) const {
  const auto found = numbers_.find(compared_form(label));
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

bool Classes::has_name(const std::string& label) const {
  const std::optional<int64_t> number = find(label);
  return number && compared_form(names_[*number]) == compared_form(label);
}

}  // namespace paddle_dp::models
