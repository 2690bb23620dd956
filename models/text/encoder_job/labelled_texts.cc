#include "models/text/encoder_job/labelled_texts.h"

#include "models/text/encoder_job/delimited_table.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

using ColumnNames = std::vector<std::string>;

ColumnNames label_choices(const EncoderFlags& flags) {
  return flags.label.empty() ? ColumnNames{"label", "labels", "class", "target", "category", "sentiment"}
                             : ColumnNames{flags.label};
}

// The pairs are those of GLUE.
std::vector<ColumnNames> text_choices(const EncoderFlags& flags, const ColumnNames& usual) {
  if (!flags.text.empty()) return {flags.text};
  std::vector<ColumnNames> choices{{"sentence1", "sentence2"},
                                   {"premise", "hypothesis"},
                                   {"question1", "question2"},
                                   {"question", "sentence"},
                                   {"text", "text_pair"},
                                   {"text"},
                                   {"sentence"}};
  if (!usual.empty()) choices.insert(choices.begin(), usual);
  return choices;
}

// Those that would mark a header. Numbers are positions, and the usual names mark it then.
ColumnNames header_names(const EncoderFlags& flags, const ColumnNames& usual_texts) {
  ColumnNames names = label_choices({});
  names.push_back(folded(flags.label));
  for (const EncoderFlags& given : {flags, EncoderFlags{}}) {
    for (const ColumnNames& choice : text_choices(given, usual_texts))
      std::ranges::transform(choice, std::back_inserter(names), folded);
  }
  std::erase_if(names,
                [](const std::string& name) { return name.find_first_not_of("0123456789") == std::string::npos; });
  return names;
}

size_t choose_label(const TextTable& table, const EncoderFlags& flags) {
  for (const std::string& name : label_choices(flags)) {
    if (const std::optional<size_t> column = table.find(name)) return *column;
  }
  fail<FileError>("{}: has no column {}; name that of the classes with --label. Its columns: {}", table.path,
                  shown(label_choices(flags)[0]), table.listed_columns());
}

std::vector<size_t> choose_texts(const TextTable& table, const EncoderFlags& flags, const ColumnNames& usual,
                                 std::optional<size_t> label) {
  for (const ColumnNames& choice : text_choices(flags, usual)) {
    std::vector<size_t> columns;
    for (const std::string& name : choice) {
      const std::optional<size_t> column = table.find(name);
      require<FileError>(column || flags.text.empty(), "{}: has no column {}, which --text names. Its columns: {}",
                         table.path, shown(name), table.listed_columns());
      require(!column || column != label || flags.text.empty(), "--text and --label both name the column {}",
              shown(name));
      // A number that is left from another file says nothing about one with a header.
      const bool is_meant =
          column && (!flags.text.empty() || table.columns[*column].empty() || table.columns[*column] == name);
      if (is_meant && column != label) columns.push_back(*column);
    }
    if (columns.size() == choice.size()) return columns;
  }
  // pandas writes its index first, without a name.
  std::vector<size_t> others;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (i != label && (!table.columns[i].empty() || table.columns.back().empty())) others.push_back(i);
  }
  // In a table without known names, the first row may be a text or a header.
  require<FileError>(others.size() == 1 && (label || !table.columns.back().empty()),
                     "{}: name the column of the text, or the two of a pair, with --text, or number it if there is no "
                     "header. Its columns: {}",
                     table.path, table.listed_columns());
  return others;
}

TextTable table_of_lines(const TextSource& text) {
  TextTable table{.path = text.name, .columns = {"line"}};
  LineReader lines(text);
  while (const std::optional<std::string_view> line = lines.next()) {
    if (!trimmed(*line).empty()) table.rows.push_back({lines.number(), {std::string(*line)}});
  }
  return table;
}

// Sentences have commas, so a file to predict on is a table only if it has a header or the name of one, or tabs on
// every line.
bool looks_like_table(const TextSource& text, const EncoderFlags& flags, const ColumnNames& names) {
  const std::string name = folded(std::filesystem::path(text.name).filename().string());
  if (name.find(".csv") != std::string::npos || name.find(".tsv") != std::string::npos || flags.text.size() == 2)
    return true;
  const TextTable top = table_of_lines(LineReader(text).head());
  if (top.rows.empty() || std::ranges::all_of(top.rows, [](const TextTable::Row& row) {
        return row.cells[0]->find('\t') != std::string::npos;
      }))
    return true;
  try {
    return !read_delimited_table(TextSource::in_memory("", *top.rows[0].cells[0]), names).columns.back().empty();
  } catch (const FileError&) {
    return false;
  }
}

TextTable read_table(const std::string& path, const EncoderFlags& flags, const ColumnNames& names,
                     LabelledTexts::Labels labels) {
  const TextInput input(path, flags.encoding);
  if (input.holds_json_lines()) return TextTable::of_json_lines(input);
  const TextSource text = TextSource::in_memory(path, input.read_all());
  if (looks_like_table(text, flags, names)) return read_delimited_table(text, names);
  if (labels == LabelledTexts::Labels::needed) {
    try {
      return read_delimited_table(text, names);
    } catch (const FileError& error) {
      fail<FileError>("{}. A classifier needs a table with labels; plain text is for --task mlm", error.what());
    }
  }
  TextTable lines = table_of_lines(text);
  if (!flags.text.empty()) lines.columns = {folded(flags.text[0])};
  return lines;
}

// With columns given by number, a header of unknown names would become a sample, and its name a class.
void require_first_row_is_data(const LabelledTexts& texts) {
  const auto has_first_label = [&](const LabelledTexts::Row& row) {
    return folded(row.label) == folded(texts.rows[0].label);
  };
  constexpr size_t enough_to_judge = 20;
  require<FileError>(
      texts.rows.size() < enough_to_judge || std::ranges::count_if(texts.rows, has_first_label) > 1,
      "{}: line {}: no other row has the label {}. If this is a header, give --text and --label as its names",
      texts.path, texts.rows[0].line, shown(texts.rows[0].label));
}

}  // namespace

LabelledTexts LabelledTexts::read(const std::string& path, const EncoderFlags& flags,
                                  const std::vector<std::string>& usual_texts, Labels labels) {
  require(flags.text.size() <= 2, "--text names {} columns, and takes one or two", flags.text.size());
  const TextTable table = read_table(path, flags, header_names(flags, usual_texts), labels);
  require<FileError>(!table.rows.empty(), "{}: has no rows", path);
  const auto name_of = [&](size_t column) {
    return table.columns[column].empty() ? std::to_string(column + 1) : table.columns[column];
  };
  const std::optional<size_t> label =
      labels == Labels::needed ? std::optional(choose_label(table, flags)) : std::nullopt;
  const std::vector<size_t> columns = choose_texts(table, flags, usual_texts, label);
  LabelledTexts texts{.path = path, .label_column = label ? name_of(*label) : ""};
  std::ranges::transform(columns, std::back_inserter(texts.text_columns), name_of);
  for (const TextTable::Row& given : table.rows) {
    Row& row = texts.rows.emplace_back(Row{given.line});
    for (const size_t column : columns) row.texts.emplace_back(trimmed(table.cell(given, column)));
    if (label) row.label = trimmed(table.cell(given, *label));
    require<FileError>(!label || !row.label.empty(), "{}: line {}: has no label", path, row.line);
  }
  const auto has_words = [&](const Row& row) {
    return row.texts[0].find_first_not_of("0123456789.-") != std::string::npos;
  };
  require<FileError>(std::ranges::any_of(texts.rows, has_words),
                     "{}: the column {} holds no text; name another with --text", path, shown(texts.text_columns[0]));
  if (label && table.columns[*label].empty()) require_first_row_is_data(texts);
  return texts;
}

}  // namespace paddle_dp::models
