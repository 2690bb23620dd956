// PaddleRec's lines: `name:value` pairs in any order, in which a name may repeat or be missing.
#include <map>
#include <unordered_map>

#include <paddle_dp/collectives.h>

#include "models/ctr/formats.h"
#include "models/ctr/portion.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

using NameCounts = std::map<std::string, int64_t>;

class PairReader : public SampleReader {
 public:
  PairReader(const TextSource& source, const Schema& schema, Labels labels) : SampleReader(source, schema, labels) {
    for (size_t i = 0; i < schema.columns.size(); ++i) places_[schema.columns[i].name] = i;
  }

  /// Raises each name's count to the times that it occurs in this line.
  void count_names(NameCounts& most) const {
    NameCounts here;
    for_each_pair([&](size_t /*pair*/, std::string_view name, std::string_view /*value*/) {
      const std::string key = folded(name);
      most[key] = std::max(most[key], ++here[key]);
      if (std::ssize(most) > most_columns)
        reject(fmt::format("there are more names than the limit of {}", most_columns));
    });
  }

 private:
  template <class Visit>
  void for_each_pair(const Visit& visit) const {
    std::string_view rest = line;
    size_t pair = 0;
    for (std::string_view word = take_word(rest); !word.empty(); word = take_word(rest), ++pair) {
      const size_t colon = word.find(':');
      if (colon == 0 || colon == std::string::npos)
        reject(fmt::format("pair {}, {}, is not name:value", pair + 1, shown(word)));
      visit(pair, word.substr(0, colon), word.substr(colon + 1));
    }
  }

  void parse_values(Sample& sample) override {
    counts_.assign(schema.columns.size(), 0);
    for_each_pair([&](size_t pair, std::string_view name, std::string_view value) {
      auto place = places_.find(name);
      if (place == places_.end()) place = places_.find(folded(name));
      if (place == places_.end())
        reject(fmt::format("pair {} has the name {}, which is new to the model", pair + 1, shown(name)));
      store(schema.columns[place->second], pair, counts_[place->second]++, value, sample);
    });
    for (size_t i = 0; i < counts_.size(); ++i) {
      const Column& column = schema.columns[i];
      // Of some numbers, nothing would tell which are missing.
      if (column.role == Role::numbers && counts_[i] > 0 && counts_[i] < column.values)
        reject(fmt::format("has {} value(s) of {}, and other lines have {}", counts_[i], shown(column.name),
                           column.values));
      if (counts_[i] == 0 && is_needed(column) && !column.has_ids() && column.role != Role::numbers)
        reject(fmt::format("has no {}", shown(column.name)));
    }
  }

  std::unordered_map<std::string_view, size_t> places_;
  std::vector<int64_t> counts_;
};

NameCounts largest_on_any_rank(const Communicator& world, const NameCounts& own) {
  std::vector<uint8_t> own_names;
  std::vector<int64_t> own_counts;
  for (const auto& [name, count] : own) {
    own_names.insert(own_names.end(), name.begin(), name.end());
    own_names.push_back(' ');
    own_counts.push_back(count);
  }
  const Tensor names = all_gather(world, Tensor::from(own_names));
  std::string_view rest(names.data<char>(), names.numel());
  NameCounts all;
  for (const int64_t count : all_gather(world, Tensor::from(own_counts)).to_vector<int64_t>()) {
    int64_t& most = all[std::string(take_word(rest))];
    most = std::max(most, count);
  }
  return all;
}

}  // namespace

Schema pair_schema(const Communicator& world, const std::vector<TextSource>& files, const ColumnChoices& choices) {
  Schema schema{.format = LogFormat::pairs};
  NameCounts counts;
  const std::vector<Portion> portions = portions_of_files(world, files);
  for (size_t file = 0; file < files.size(); ++file) {
    if (portions[file].is_empty()) continue;
    PairReader reader(files[file], schema, Labels::read);
    for (int64_t row = 0; reader.next(); ++row) {
      if (portions[file].holds(row)) reader.count_names(counts);
    }
  }
  counts = largest_on_any_rank(world, counts);
  for (const auto& [name, count] : counts)
    schema.columns.push_back({name, name.starts_with("dense") ? Role::numbers : Role::ids});
  schema.apply(choices, files[0].name);
  for (Column& column : schema.columns) column.values = column.role == Role::numbers ? counts[column.name] : 0;
  schema.lay_out(files[0].name);
  return schema;
}

std::unique_ptr<SampleReader> open_pairs(const TextSource& source, const Schema& schema, Labels labels) {
  return std::make_unique<PairReader>(source, schema, labels);
}

}  // namespace paddle_dp::models
