#include <nlohmann/json.hpp>
#include <paddle_dp/programs/ctr/model_card.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

NLOHMANN_JSON_SERIALIZE_ENUM(LogFormat,
                             {{LogFormat::csv, "csv"}, {LogFormat::slots, "slots"}, {LogFormat::pairs, "pairs"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::ignored, "ignored"},
                                    {Role::ids, "ids"},
                                    {Role::lists, "lists"},
                                    {Role::numbers, "numbers"},
                                    {Role::time, "time"},
                                    {Role::label, "label"},
                                    {Role::mask, "mask"},
                                    {Role::cmatch_rank, "cmatch_rank"},
                                    {Role::logkey, "logkey"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, role, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Schema, format, columns, named, label_words, drops_zeros)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Encoding, table_rows, logarithms, means, deviations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelCard, architecture, width, hidden, schema, encoding)

namespace {

// The name of how values become rows. Weights that were trained under another rule are of no use.
constexpr const char* hashing_rule = "xxh3-by-column-1";

}  // namespace

const std::vector<std::string> ModelCard::architectures{"wide-deep", "deepfm", "dlrm", "dcn-v2"};

ModelCard::Metadata ModelCard::metadata() const {
  // A column that is there only for this run's --id-column is no part of the model.
  ModelCard stored = *this;
  std::erase_if(stored.schema.columns, [](const Column& column) { return column.is_only_kept; });
  nlohmann::json card = stored;
  card["hashing"] = hashing_rule;
  if (!encoding.rounds_first) card["centres_in_float64"] = true;
  if (architecture == "dcn-v2") card["cross_layers"] = cross_layers;
  if (schema.delimiter != '\0') card["delimiter"] = std::string(1, schema.delimiter);
  if (uses_cvm) card["cvm"] = true;
  card["tasks"] = nlohmann::json::array();
  for (const CmatchRank& task : encoding.tasks) card["tasks"].push_back(fmt::format("{}_{}", task.cmatch, *task.rank));
  try {
    return {{"architecture", architecture}, {key, card.dump()}};
  } catch (const nlohmann::json::type_error&) {
    fail("a column's name or a label is not UTF-8; save the data as UTF-8");
  }
}

std::optional<ModelCard> ModelCard::from(const Metadata& metadata, const std::string& source) try {
  const auto text = metadata.find(key);
  if (text == metadata.end()) return std::nullopt;
  const nlohmann::json saved = nlohmann::json::parse(text->second);
  require(saved.at("hashing") == hashing_rule, "its ids were hashed by a rule other than {}", hashing_rule);
  auto card = saved.get<ModelCard>();
  card.encoding.rounds_first = !saved.value("centres_in_float64", false);
  card.cross_layers = saved.value("cross_layers", card.cross_layers);
  card.schema.delimiter = saved.value("delimiter", std::string())[0];
  card.uses_cvm = saved.value("cvm", false);
  for (const nlohmann::json& task : saved.at("tasks"))
    card.encoding.tasks.push_back(CmatchRank::parse(task.get<std::string>()));
  for (const Column& column : card.schema.columns)
    require(!column.name.empty() || column.role == Role::ignored, "a column has no name");
  card.schema.lay_out(source);
  card.encoding.follow(card.schema);
  card.check_sizes();
  require(std::ssize(card.encoding.means) == card.schema.numbers &&
              std::ssize(card.encoding.deviations) == card.schema.numbers &&
              (card.schema.label_words.empty() || card.schema.label_words.size() == 2),
          "its parts do not fit together");
  return card;
} catch (const FileError&) {
  throw;
} catch (const std::exception& error) {
  fail<FileError>("{}: its description of the model cannot be used: {:.200}", source, error.what());
}

void ModelCard::check_sizes() const {
  const auto check = [](const char* flag, int64_t size, int64_t most) {
    require(size >= 1 && size <= most, "{} is {}, and must be from 1 to {}", flag, size, most);
  };
  require(std::ranges::count(architectures, architecture) > 0, "'{}' is not a click model", architecture);
  require(is_keyed() || !uses_cvm, "--cvm needs the keyed table, so leave out --table-rows");
  check("--cross-layers", cross_layers, 64);
  if (!is_keyed()) check("--table-rows", encoding.table_rows, int64_t{1} << 36);
  check("--width", width, 1 << 12);
  for (const int64_t size : hidden) check("--hidden", size, 1 << 16);
}

}  // namespace paddle_dp::models
