#include <paddle_dp/programs/ctr/model_card.h>

#include "models/ctr/formats.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_dp::test {
namespace {

using models::TextSource;

// An input has two parts, with a form feed between them. Without one, it is both.
std::pair<TextSource, TextSource> parts_of(const std::string& input) {
  const size_t gap = input.find('\f');
  return {TextSource::in_memory("first", input.substr(0, gap)), TextSource::in_memory("second", input.substr(gap + 1))};
}

void encode_all(const TextSource& source, const models::Schema& schema) {
  const models::Encoding encoding{.fields = schema.fields,
                                  .table_rows = 7,
                                  .means = std::vector<double>(schema.numbers),
                                  .deviations = std::vector<double>(schema.numbers, 1)};
  for (const models::Labels labels : {models::Labels::unused, models::Labels::read}) {
    std::vector<models::Sample> samples;
    for (const auto reader = models::SampleReader::open(source, schema, labels); reader->next();)
      reader->parse(samples.emplace_back());
    encoding.batch_of(samples);
  }
  models::Sample sample;
  for (const auto reader = models::SampleReader::open_live(source, schema); reader->next();) reader->parse(sample);
}

void fuzz_csv(const std::string& input) {
  const auto [training, test] = parts_of(input);
  models::guess_format(training);
  const std::array<models::ColumnChoices, 4> choices{
      {{},
       {.label = "1", .numeric = {"2"}},
       {.label = "0", .mask = "1", .cmatch_rank = "2", .positive = "a"},
       {.label = "1", .multi = {"3"}, .time = {"2"}, .group = "3", .kept = "2"}}};
  encode_all(test, models::csv_schema({training}, choices[input.size() % choices.size()]));
}

void fuzz_slots(const std::string& input) {
  const auto [description, log] = parts_of(input);
  std::vector<std::string> prefixes;
  if (input.find("logkey") != std::string::npos) prefixes = {"ins_id", "logkey"};
  encode_all(log, models::slot_schema(description, prefixes, {log}, {}));
}

void fuzz_pairs(const std::string& input) {
  static const Communicator world = Communicator::alone();
  const auto [training, test] = parts_of(input);
  encode_all(test, models::pair_schema(world, {training}, {}));
}

void fuzz_model_card(const std::string& input) {
  const size_t gap = input.find('\f');
  const auto card = models::ModelCard::from({{"click_model", input.substr(0, gap)}}, "weights");
  if (card) encode_all(parts_of(input).second, card->schema);
}

}  // namespace

std::map<std::string, FuzzTarget> click_log_targets() {
  return {{"csv", fuzz_csv}, {"slots", fuzz_slots}, {"pairs", fuzz_pairs}, {"model_card", fuzz_model_card}};
}

}  // namespace paddle_dp::test
