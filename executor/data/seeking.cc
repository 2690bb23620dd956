#include <paddle_dp/data.h>
#include <paddle_dp/trace.h>

namespace paddle_dp {
namespace {

struct SeekableSource {
  std::vector<Batch> operator()() {
    const RecordEvent loading("load", EventType::loading);
    if (!opened) opened = open(first_step);
    return opened();
  }

  std::function<BatchSource(int64_t)> open;
  int64_t first_step = 0;
  BatchSource opened{};
};

}  // namespace

BatchSource seekable(std::function<BatchSource(int64_t first_step)> open) { return SeekableSource{std::move(open)}; }

void skip_steps(BatchSource& source, int64_t steps) {
  if (auto* able = source.target<SeekableSource>(); able != nullptr && !able->opened) {
    able->first_step += steps;
    return;
  }
  for (int64_t step = 0; step < steps; ++step) source();
}

}  // namespace paddle_dp
