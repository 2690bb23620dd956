#include <paddle_dp/click_model.h>
#include <paddle_dp/programs/ctr/sample_reader.h>

#include "models/ctr/scorer.h"
#include "runtime/base/check.h"

namespace paddle_dp {

struct ClickModel::State {
  State(const std::filesystem::path& base, const ClickModelOptions& options)
      : scorer(base, options.key), schema(scorer.card().schema) {
    require(options.decimal.empty() || options.decimal == "point" || options.decimal == "comma",
            "ClickModel: the decimal mark is \"point\" or \"comma\", not {}", models::shown(options.decimal));
    schema.apply({.decimal = options.decimal}, base);
  }

  std::vector<models::Sample> parse(std::span<const std::string> rows, std::string_view header) const;

  models::Scorer scorer;
  models::Schema schema;
};

ClickModel::ClickModel(const std::filesystem::path& base, const ClickModelOptions& options)
    : state_(std::make_shared<State>(base, options)) {}

void ClickModel::apply_delta(const std::filesystem::path& delta) const { state_->scorer.apply_delta(delta); }

std::vector<std::string> ClickModel::columns() const {
  std::vector<std::string> names;
  for (const models::Column& column : state_->schema.columns) names.push_back(column.name);
  return names;
}

std::vector<models::Sample> ClickModel::State::parse(std::span<const std::string> rows, std::string_view header) const
    try {
  if (rows.empty()) return {};
  std::string text;
  const auto add_line = [&](std::string_view line) {
    text += line;
    if (!line.ends_with('\n')) text += '\n';
  };
  if (!header.empty()) add_line(header);
  for (size_t i = 0; i < rows.size(); ++i) {
    require(rows[i].find_first_not_of(" \t\r\n") != std::string::npos && rows[i].find('\n') >= rows[i].size() - 1,
            "score: row {} is empty, or has several lines", i + 1);
    add_line(rows[i]);
  }
  std::vector<models::Sample> samples;
  samples.reserve(rows.size());
  const auto reader = models::SampleReader::open_live(models::TextSource::in_memory("score", std::move(text)), schema);
  while (reader->next()) reader->parse(samples.emplace_back());
  require(samples.size() == rows.size(), "score: one of the rows is a header; give that as `header`");
  return samples;
} catch (const FileError& error) {
  throw InvalidArgument(error.what());
}

std::vector<double> ClickModel::score(std::span<const std::string> rows, std::string_view header) const {
  return rows.empty() ? std::vector<double>{} : state_->scorer.probabilities(state_->parse(rows, header));
}

NamedTensors ClickModel::inputs(std::span<const std::string> rows, std::string_view header) const {
  require(!rows.empty(), "inputs: there are no rows");
  return state_->scorer.inputs_of_export(state_->parse(rows, header));
}

}  // namespace paddle_dp
