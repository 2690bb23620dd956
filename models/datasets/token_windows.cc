#include <paddle_dp/programs/datasets/token_windows.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

TokenWindows::Split TokenWindows::split(const TokenFile& file, int64_t context, bool shifting, int64_t most_held_out) {
  const int64_t boundary = file.size() * 9 / 10;
  const int64_t held_out = (file.size() - boundary - 1) / context;
  require<FileError>(
      held_out > 0,
      "{}: has {} tokens, too few for a context of {}: the last tenth is held out, and must be longer than the context",
      file.path(), file.size(), context);
  const int64_t offsets = shifting ? context : 1;
  return {{file, context, 0, (boundary - offsets) / context, offsets},
          {file, context, boundary, std::min(held_out, most_held_out), 1}};
}

NamedTensors TokenWindows::load(const LoadRequest& request) const {
  const int64_t start = first_ + Generator(request.rng).below(offsets_);
  const Tensor windows = Tensor::empty({std::ssize(request.ids), context_ + 1}, int64);
  std::vector<int64_t> starts(request.ids.size());
  std::ranges::transform(request.ids, starts.begin(), [&](int64_t id) { return start + id * context_; });
  file_.read(starts, context_ + 1, windows.data<int64_t>());
  return {{"tokens", windows.slice(1, 0, context_).contiguous()},
          {"labels", windows.slice(1, 1, context_).contiguous()}};
}

}  // namespace paddle_dp::models
