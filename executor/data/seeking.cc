#include "executor/data/seeking.h"

#include <paddle_dp/trace.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

struct SeekableSource {
  std::vector<Batch> operator()() {
    const RecordEvent loading("load", EventType::loading);
    if (!opened) opened = open(first_step, description.groups);
    return opened();
  }

  std::function<BatchSource(int64_t, int)> open;
  SourceDescription description{};
  int64_t first_step = 0;
  BatchSource opened{};
};

}  // namespace

BatchSource seekable(std::function<BatchSource(int64_t first_step)> open) {
  return SeekableSource{[open = std::move(open)](int64_t first_step, int /*groups*/) { return open(first_step); }};
}

BatchSource seekable(std::function<BatchSource(int64_t first_step, int groups)> open, SourceDescription description) {
  return SeekableSource{std::move(open), std::move(description)};
}

NamedValues settings_of(const BatchSource& source, const Communicator& world) {
  const auto* known = source.target<SeekableSource>();
  return known != nullptr && known->description.ranks == world.size() ? known->description.settings : NamedValues{};
}

void split_into_groups(BatchSource& source, int groups) {
  auto* able = source.target<SeekableSource>();
  if (able == nullptr || able->opened) return;
  int& own = able->description.groups;
  require(own == 0 || own == groups,
          "the DataLoader has {} sample groups (shards), and the DataParallel {}; set only the latter", own, groups);
  own = groups;
}

void skip_steps(BatchSource& source, int64_t steps) {
  if (auto* able = source.target<SeekableSource>(); able != nullptr && !able->opened) {
    able->first_step += steps;
    return;
  }
  for (int64_t step = 0; step < steps; ++step) source();
}

}  // namespace paddle_dp
