#include <array>
#include <numeric>

#include <paddle_dp/collectives.h>
#include <paddle_dp/programs/ctr/click_log.h>

#include "executor/state/agreement.h"
#include "models/ctr/portion.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp::models {
namespace {

int64_t sum_over_groups(const Communicator& world, const Communicator& group, int64_t own) {
  return sum_over_ranks(world, group.rank() == 0 ? own : 0);
}

}  // namespace

ClickLog ClickLog::survey(const Communicator& world, const LogInput& input, const Schema& schema, Labels labels,
                          const std::function<void(const Sample&)>& visit) {
  const std::vector<TextSource>& files = input.texts;
  const std::vector<Portion> portions = portions_of_files(input.group, files);
  std::vector<int64_t> starts(files.size() + 1);
  int64_t ids = 0;
  std::array<int64_t, 2> counts{};
  auto& [negative_labels, zero_labels] = counts;
  Sample sample;
  for (size_t file = 0; file < files.size(); ++file) {
    if (portions[file].is_empty()) continue;
    const std::unique_ptr<SampleReader> reader = SampleReader::open(files[file], schema, labels);
    for (const std::string& note : reader->notes()) {
      if (portions[file].first == 0) log_warning("{}", note);
    }
    for (int64_t& row = starts[file + 1]; reader->next(); ++row) {
      if (!portions[file].holds(row)) continue;
      reader->parse(sample);
      ids += std::ssize(sample.ids);
      if (!sample.clicked) ++(sample.has_negative_label ? negative_labels : zero_labels);
      if (visit) visit(sample);
    }
  }
  all_reduce(input.group, Tensor::wrap<int64_t>(starts), ReduceOp::max);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const int64_t all_samples = sum_over_groups(world, input.group, starts.back());
  require<FileError>(all_samples > 0 || labels == Labels::unused, "{}: holds no samples", files[0].name);
  ids = sum_over_ranks(input.group, ids);
  all_reduce(world, Tensor::wrap<int64_t>(counts));
  // Beside 0, the label -1 often marks a sample whose outcome is unknown.
  require<FileError>(
      negative_labels == 0 || zero_labels == 0,
      "{}{}: {} sample(s) have the label -1 and {} the label 0; use one of them for no click, and remove "
      "samples that have no label",
      files[0].name, files.size() > 1 ? " and the files after it" : "", negative_labels, zero_labels);
  const auto row_of = [starts](size_t file, int64_t position) { return position - starts[file]; };
  return {input.group, files, schema, labels, starts, ids, all_samples, input.sets, row_of};
}

ClickLog ClickLog::part(const Communicator& world, int64_t count,
                        const std::function<int64_t(int64_t)>& position_of) const {
  ClickLog some = *this;
  for (int64_t& start : some.starts) {
    int64_t before = 0;  // A binary search for the number of samples before `start`.
    for (int64_t leap = int64_t{1} << 62; leap > 0; leap /= 2)
      before += leap <= count - before && position_of(before + leap - 1) < start ? leap : 0;
    start = before;
  }
  some.all_samples = sum_over_groups(world, group, count);
  some.row_of = [position_of, of_whole = row_of](size_t file, int64_t position) {
    return of_whole(file, position_of(position));
  };
  return some;
}

}  // namespace paddle_dp::models
