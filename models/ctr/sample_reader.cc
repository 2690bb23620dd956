#include <charconv>
#include <cmath>
#include <limits>

#include <fmt/chrono.h>
#include <paddle_dp/click_metrics.h>
#include <paddle_dp/programs/ctr/sample_reader.h>
#include <paddle_dp/programs/ctr/values.h>
#include <xxhash.h>

#include "models/ctr/formats.h"
#include "models/ctr/labels.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

constexpr const char* categorical_hint = "; if the column holds categories, list it in --categorical";

uint64_t key_of_text(const Column& column, std::string_view text) {
  // Tools write a column of whole numbers as 13.0 once it has a gap.
  if (text.ends_with(".0") && parse_whole(text.substr(0, text.size() - 2))) text.remove_suffix(2);
  return XXH3_64bits_withSeed(text.data(), text.size(), column.salt);
}

void store_list(const Column& column, std::string_view text, Sample& sample) {
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('|', start), text.size());
    const std::string_view value = trimmed(text.substr(start, end - start));
    if (!value.empty()) sample.ids.push_back({key_of_text(column, value), column.field});
  }
}

void store_time(const Column& column, std::string_view text, DecimalMark mark, Sample& sample) {
  const std::optional<double> seconds = parse_time(text, mark);
  require(seconds.has_value(), "is not a time such as 2024-01-31 10:30:00 or 1706697000{}",
          column.is_inferred ? categorical_hint : "");
  if (std::isnan(sample.numbers[column.first_number] = *seconds)) return;
  const std::tm time = fmt::gmtime(static_cast<std::time_t>(std::floor(*seconds)));
  sample.ids.push_back({key_of_text(column, fmt::format("hour {}", time.tm_hour)), column.field});
  sample.ids.push_back({key_of_text(column, fmt::format("weekday {}", time.tm_wday)), column.field});
}

void store_id(const Schema& schema, const Column& column, std::string_view text, Sample& sample) {
  if (schema.format != LogFormat::slots) return sample.ids.push_back({key_of_text(column, text), column.field});
  const std::optional<uint64_t> id = parse_whole(text);
  require(id.has_value(), "is not an id from 0 to 2^64 - 1");
  if (*id == 0 && schema.drops_zeros && column.values == 0) return;
  sample.ids.push_back({XXH3_64bits_withSeed(&*id, sizeof *id, column.salt), column.field});
}

void store_number(const Column& column, int64_t index, std::string_view text, DecimalMark mark, Sample& sample) {
  const std::optional<double> number = parse_number(text, mark);
  if (!number) {
    require(!parse_number(text, DecimalMark::point) && !parse_number(text, DecimalMark::comma),
            "depends on which mark is the decimal one; say so with --decimal point or --decimal comma");
    fail("is not a finite number{}", column.is_inferred ? categorical_hint : "");
  }
  require(column.values == 0 || index < column.values, "is one more than the {} value(s) expected", column.values);
  double& stored = sample.numbers[column.first_number + (column.values == 0 ? 0 : index)];
  stored = std::isnan(stored) ? *number : stored + *number;
  require(std::isnan(stored) || std::abs(stored) <= std::numeric_limits<float>::max(),
          "makes the slot's sum too large");
}

bool is_for_scores(const Column& column) { return column.role == Role::label || column.role == Role::mask; }

bool is_click(const Schema& schema, std::string_view text) {
  require(!text.empty(), "is a missing label");
  if (schema.label_words.empty()) {
    const std::optional<bool> truth = parse_truth(text);
    require(truth.has_value(), "is not a label of 0 or 1{}",
            schema.format == LogFormat::csv ? "; for other labels, name the click with --positive" : "");
    return *truth;
  }
  const std::string word = label_word(text);
  if (word != schema.label_words[0] && word != schema.label_words[1])
    fail("is neither of the labels {} and {}", shown(schema.label_words[0]), shown(schema.label_words[1]));
  return word == schema.label_words[1];
}

bool is_in_mask(std::string_view text) {
  if (const std::optional<double> number = parse_number(text); number && !std::isnan(*number)) return *number != 0;
  const std::optional<bool> truth = parse_truth(text);
  require(truth.has_value(), "is not a mask: a number, true or false");
  return *truth;
}

int64_t cmatch_rank_of(std::string_view text) try {
  const std::optional<uint64_t> number = parse_whole(text);
  if (!number) return CmatchRank::parse(text).packed();
  return static_cast<int64_t>(*number >> 32U == 0 ? *number << 32U : *number);
} catch (const InvalidArgument&) {
  fail("is not a cmatch and a rank: 222_1, 222 alone, or cmatch << 32 | rank");
}

int64_t cmatch_rank_of_logkey(std::string_view key) {
  const auto hexadecimal = [&](size_t start, size_t digits) {
    uint16_t value = 0;
    require(
        key.size() >= 32 && std::from_chars(&key[start], &key[start + digits], value, 16).ptr == &key[start + digits],
        "is not a logkey of 32 hexadecimal digits");
    return value;
  };
  return CmatchRank{hexadecimal(11, 3), hexadecimal(14, 2)}.packed();
}

}  // namespace

std::unique_ptr<SampleReader> SampleReader::open(const TextSource& source, const Schema& schema, Labels labels) {
  if (schema.format == LogFormat::csv) return open_csv(source, schema, labels);
  return schema.format == LogFormat::slots ? open_slots(source, schema, labels) : open_pairs(source, schema, labels);
}

std::unique_ptr<SampleReader> SampleReader::open_live(const TextSource& source, const Schema& schema) {
  return schema.format == LogFormat::csv ? open_live_csv(source, schema) : open(source, schema, Labels::unused);
}

bool SampleReader::next() {
  while (const std::optional<std::string_view> found = lines.next()) {
    line = *found;
    if (!trimmed(line).empty()) return true;
  }
  return false;
}

void SampleReader::parse(Sample& sample) {
  sample.ids.clear();
  sample.group = 0;
  sample.kept.clear();
  sample.numbers.assign(schema.numbers, NAN);
  parse_values(sample);
}

bool SampleReader::is_needed(const Column& column) const {
  if (labels_ == Labels::read) return column.role != Role::ignored || column.is_group;
  return (column.role != Role::ignored && !is_for_scores(column)) || column.is_kept;
}

void SampleReader::store(const Column& column, size_t place, int64_t index, std::string_view text, Sample& sample) const
    try {
  if (column.is_group && index == 0) sample.group = key_of_text(column, text);
  if (column.is_kept && index == 0 && labels_ == Labels::unused) sample.kept = text;
  if (column.role == Role::ids) return store_id(schema, column, text, sample);
  if (column.role == Role::lists) return store_list(column, text, sample);
  if (column.role == Role::time) return store_time(column, text, decimal_mark, sample);
  if (column.role == Role::numbers) return store_number(column, index, text, decimal_mark, sample);
  if (column.role == Role::ignored || (labels_ == Labels::unused && is_for_scores(column))) return;
  require(index == 0, "is a second value, where one is expected");
  if (column.role == Role::label) {
    sample.clicked = is_click(schema, text);
    sample.has_negative_label = schema.label_words.empty() && text.starts_with("-1");
  }
  if (column.role == Role::mask) sample.in_mask = is_in_mask(text);
  if (column.role == Role::cmatch_rank) sample.cmatch_rank = cmatch_rank_of(text);
  if (column.role == Role::logkey) sample.cmatch_rank = cmatch_rank_of_logkey(text);
} catch (const InvalidArgument& error) {
  reject(column, place, fmt::format("{} {}", shown(text), error.what()));
}

void SampleReader::reject(const std::string& cause) const {
  fail<FileError>("{}: line {}: {}", lines.name(), line_number(), cause);
}

void SampleReader::reject(const Column& column, size_t place, const std::string& cause) const {
  constexpr std::array nouns{"column", "slot", "pair"};
  fail<FileError>("{}: line {}, {} {}{}: {}", lines.name(), line_number(), nouns[static_cast<int>(schema.format)],
                  place + 1, schema.named ? fmt::format(" ({})", shown(column.name)) : "", cause);
}

}  // namespace paddle_dp::models
