#include "models/ctr/job/log_summary.h"

#include <cmath>

#include <fmt/format.h>
#include <paddle_dp/programs/datasets/lines.h>

#include "executor/state/agreement.h"

namespace paddle_dp::models {
namespace {

std::string describe_ids(double distinct, int64_t samples) {
  constexpr double enough_to_judge = 1000;
  const bool seldom_repeat = distinct > enough_to_judge && distinct > 0.9 * static_cast<double>(samples);
  return fmt::format("about {:.0f} different ones{}", distinct,
                     seldom_repeat ? "; few come twice, so --ignore or --numeric may suit it better" : "");
}

std::string describe_use(const ModelCard& card, const Column& column, const std::vector<double>& distinct,
                         int64_t samples) {
  const std::vector<std::string>& words = card.schema.label_words;
  switch (column.role) {
    case Role::ids:
      return "categories, " + describe_ids(distinct[column.field], samples) +
             (column.seems_multi ? "; --multi would split them at |" : "");
    case Role::lists:
      return "lists of categories, " + describe_ids(distinct[column.field], INT64_MAX);
    case Role::numbers:
      if (column.values > 1) return fmt::format("{} numbers", column.values);
      return fmt::format("a number, {}mean {:.4g}, deviation {:.4g}",
                         card.encoding.logarithms ? "whose logarithm has " : "",
                         card.encoding.means[column.first_number], card.encoding.deviations[column.first_number]);
    case Role::time:
      return "a time: a number, its hour and its day of the week";
    case Role::label:
      return words.empty() ? "the label" : fmt::format("the label, where {} is a click", shown(words[1]));
    case Role::mask:
      return "the mask";
    case Role::cmatch_rank:
    case Role::logkey:
      return "the cmatch and the rank";
    default:
      return "not used";
  }
}

}  // namespace

LogSummary::LogSummary(ModelCard& card)
    : card_(card), moments_(card.encoding.means.empty() ? card.schema.numbers : 0), distinct_(card.schema.fields) {
  if (!card.is_keyed()) collisions_.emplace(card.encoding.table_rows);
}

void LogSummary::add(const Sample& sample) {
  ++samples_;
  for (int64_t i = 0; card_.encoding.means.empty() && i < card_.schema.numbers; ++i)
    moments_.add(i, card_.encoding.transformed(sample.numbers[i]));
  for (const Sample::Id& id : sample.ids) {
    distinct_.add(id.field, id.key);
    if (collisions_) collisions_->add(id.key);
  }
}

Scores LogSummary::finish(const Job& job) {
  if (card_.encoding.means.empty()) {
    Moments::Result found = moments_.finish(job.world());
    card_.encoding.means = std::move(found.means);
    card_.encoding.deviations = std::move(found.deviations);
  }
  samples_ = sum_over_ranks(job.world(), samples_);
  const std::vector<double> distinct = distinct_.finish(job.world());
  constexpr size_t most_listed = 200;
  const std::vector<Column>& columns = card_.schema.columns;
  for (size_t i = 0; i < std::min(columns.size(), most_listed); ++i) {
    job.say(fmt::format("  column {:<16} {}", card_.schema.named ? shown(columns[i].name) : columns[i].name,
                        describe_use(card_, columns[i], distinct, samples_)));
  }
  if (columns.size() > most_listed) job.say(fmt::format("  and {} more columns", columns.size() - most_listed));
  if (!collisions_) return {};
  const Collisions::Result ids = collisions_->finish(job.world());
  job.say(fmt::format(
      "{} distinct ids in a table of {} rows; {:.2f}% of them collide",
      std::isnan(ids.distinct_ids) ? "very many" : fmt::format("{}{:.0f}", ids.exact ? "" : "about ", ids.distinct_ids),
      card_.encoding.table_rows, 100 * ids.share));
  return {{"colliding_ids", ids.share}};
}

}  // namespace paddle_dp::models
