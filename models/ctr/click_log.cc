#include "models/ctr/click_log.h"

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
      if (visit) visit(sample);
    }
  }
  all_reduce(world, Tensor::wrap<int64_t>(starts), ReduceOp::max);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  require<FileError>(starts.back() > 0 || labels == Labels::unused, "{}: holds no samples", files[0].name);
  return {std::move(files), schema, labels, std::move(starts)};
}

}  // namespace paddle_dp::models
