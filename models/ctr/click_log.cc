#include "models/ctr/click_log.h"

#include <array>
#include <numeric>

#include <paddle_dp/collectives.h>

#include "models/ctr/portion.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp::models {
namespace {

// Portions of files that differ between hosts would not add up.
void require_same_files(const Communicator& world, const std::vector<TextSource>& files) {
  std::vector<int64_t> sizes(files.size());
  std::ranges::transform(files, sizes.begin(), &TextSource::stored_bytes);
  const std::vector<int64_t> first =
      all_gather(world, Tensor::from(world.rank() == 0 ? sizes : std::vector<int64_t>())).to_vector<int64_t>();
  require<FileError>(sizes == first,
                     "{}: rank {} sees other files or sizes than rank 0; every rank needs all the files", files[0].name,
                     world.rank());
}

}  // namespace

ClickLog ClickLog::survey(const Communicator& world, std::vector<TextSource> files, const Schema& schema, Labels labels,
                          const std::function<void(const Sample&)>& visit) {
  require_same_files(world, files);
  const std::vector<Portion> portions = portions_of_files(world, files);
  std::vector<int64_t> starts(files.size() + 1);
  std::array<int64_t, 3> counts{};
  auto& [ids, negative_labels, zero_labels] = counts;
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
  all_reduce(world, Tensor::wrap<int64_t>(starts), ReduceOp::max);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  require<FileError>(starts.back() > 0 || labels == Labels::unused, "{}: holds no samples", files[0].name);
  all_reduce(world, Tensor::wrap<int64_t>(counts));
  // Beside 0, the label -1 often marks a sample whose outcome is unknown.
  require<FileError>(
      negative_labels == 0 || zero_labels == 0,
      "{}{}: {} sample(s) have the label -1 and {} the label 0; use one of them for no click, and remove "
      "samples that have no label",
      files[0].name, files.size() > 1 ? " and the files after it" : "", negative_labels, zero_labels);
  return {std::move(files), schema, labels, std::move(starts), ids};
}

}  // namespace paddle_dp::models
