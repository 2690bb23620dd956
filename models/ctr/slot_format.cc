// Paddle's slot format: for each slot in turn, a count and then that many values.
#include <algorithm>
#include <regex>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/text_format.h>
#include <paddle_dp/programs/ctr/values.h>

#include "models/ctr/data_feed.pb.h"
#include "models/ctr/formats.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

class SlotReader : public SampleReader {
 public:
  SlotReader(const TextSource& source, const Schema& schema, Labels labels) : SampleReader(source, schema, labels) {}

  /// How many values each slot had in the line parsed last.
  std::vector<int64_t> counts = std::vector<int64_t>(schema.columns.size());

 private:
  void parse_values(Sample& sample) override {
    std::string_view rest = line;
    for (size_t slot = 0; slot < schema.columns.size(); ++slot) {
      const Column& column = schema.columns[slot];
      counts[slot] = take_count(slot, rest);
      for (int64_t index = 0; index < counts[slot]; ++index) {
        const std::string_view value = take_word(rest);
        if (value.empty())
          reject(column, slot, fmt::format("the line ends after {} of {} values", index, counts[slot]));
        store(column, slot, index, value, sample);
      }
    }
    if (!trimmed(rest).empty()) {
      reject(fmt::format("{} follows the last of {} slots; is --prefixes missing?", shown(trimmed(rest)),
                         schema.columns.size()));
    }
  }

  int64_t take_count(size_t slot, std::string_view& rest) const {
    const Column& column = schema.columns[slot];
    const std::string_view word = take_word(rest);
    const uint64_t count = parse_whole(word).value_or(0);
    if (word.empty()) reject(column, slot, "the line ends before this slot");
    if (count == 0 || count > LineReader::longest_line) {
      reject(column, slot,
             fmt::format("{} is not a count of values, from 1 to {}", shown(word), LineReader::longest_line));
    }
    if (column.values > 0 && static_cast<int64_t>(count) != column.values)
      reject(column, slot, fmt::format("has {} value(s), but it is dense, with {}", count, column.values));
    return static_cast<int64_t>(count);
  }
};

DataFeed parse_description(const TextSource& description) {
  struct FirstError : google::protobuf::io::ErrorCollector {
    // Protobuf 22 renamed the callback.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
    void RecordError(int line, int column, absl::string_view cause) override { keep(line, column, std::string(cause)); }
#else
    void AddError(int line, int column, const std::string& cause) override { keep(line, column, cause); }
#endif
    void keep(int line, int column, const std::string& cause) {
      if (message.empty())
        message = line < 0 ? cause : fmt::format("line {}, column {}: {}", line + 1, column + 1, cause);
    }
    std::string message;
  } error;
  std::string text;
  LineReader lines(description);
  while (const std::optional<std::string_view> line = lines.next()) {
    (text += *line) += '\n';
    require<FileError>(text.size() <= LineReader::longest_line, "{}: is too long for a data-feed description",
                       description.name);
  }
  // Text that was copied from a web page is indented with no-break spaces.
  text = std::regex_replace(text, std::regex("\u00a0"), " ");
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(16);
  parser.RecordErrorsTo(&error);
  DataFeed feed;
  if (!parser.ParseFromString(text, &feed)) fail<FileError>("{}: {:.200}", description.name, error.message);
  require<FileError>(feed.multi_slot_desc().slots_size() > 0, "{}: declares no slots in a multi_slot_desc",
                     description.name);
  return feed;
}

Column column_of(const DataFeed::Slot& slot, const std::string& source) {
  require<FileError>(slot.type() == "uint64" || slot.type() == "float",
                     "{}: the slot {} has the type {}, not uint64 or float", source, shown(slot.name()),
                     shown(slot.type()));
  require<FileError>(!folded(slot.name()).empty(), "{}: a slot has no name", source);
  Column column{folded(slot.name()), slot.type() == "float" ? Role::numbers : Role::ids};
  if (!slot.is_used()) column.role = Role::ignored;
  for (const int64_t size : slot.shape()) {  // -1 stands for the batch.
    if (slot.is_dense() && size > 0)
      column.values = std::min<int64_t>(std::max<int64_t>(column.values, 1) * size, INT32_MAX);
  }
  return column;
}

}  // namespace

Schema slot_schema(const TextSource& description, const std::vector<std::string>& prefixes,
                   const std::vector<TextSource>& files, const ColumnChoices& choices) {
  const DataFeed feed = parse_description(description);
  const auto& slots = feed.multi_slot_desc().slots();
  require<FileError>(slots.size() <= most_columns, "{}: has {} slots, and the limit is {}", description.name,
                     slots.size(), most_columns);
  Schema schema{.format = LogFormat::slots, .drops_zeros = feed.has_name() && feed.name() != "MultiSlotDataFeed"};
  for (const DataFeed::Slot& slot : slots) schema.columns.push_back(column_of(slot, description.name));
  schema.apply(choices, description.name);

  int64_t leading = 0;
  for (const std::string name : {"ins_id", "content", "logkey"}) {
    if (std::ranges::find(prefixes, name) == prefixes.end()) continue;
    const bool is_read = name == "logkey" && choices.cmatch_rank.empty();
    schema.columns.insert(schema.columns.begin() + leading++, {name, is_read ? Role::logkey : Role::ignored, 1});
  }
  require(leading == std::ssize(prefixes), "--prefixes takes ins_id, content and logkey, each at most once");
  schema.lay_out(description.name);

  // A dense slot without a shape has as many values as in the first line.
  SlotReader first(files[0], schema, Labels::read);
  if (Sample sample; first.next()) first.parse(sample);
  for (int slot = 0; slot < slots.size(); ++slot) {
    Column& column = schema.columns[leading + slot];
    if (slots[slot].is_dense() && column.values == 0) column.values = first.counts[leading + slot];
  }
  schema.lay_out(description.name);
  return schema;
}

std::unique_ptr<SampleReader> open_slots(const TextSource& source, const Schema& schema, Labels labels) {
  return std::make_unique<SlotReader>(source, schema, labels);
}

}  // namespace paddle_dp::models
