#include "models/datasets/token_windows.h"

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {

TokenFile::TokenFile(const std::string& path, Format format)
    : path_(path), token_bytes_(format == Format::bytes ? 1 : 2), contents_(file_contents(path)) {
  require<FileError>(contents_.numel() > 0, "{}: is empty", path);
  require<FileError>(contents_.numel() % token_bytes_ == 0,
                     "{}: has {} bytes, an odd number, so it does not hold uint16 ids", path, contents_.numel());
}

int64_t TokenFile::position_of_largest() const {
  int64_t best = 0;
  for (int64_t position = 1, end = size(); position < end; ++position)
    best = (*this)[position] > (*this)[best] ? position : best;
  return best;
}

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
  auto* token = windows.data<int64_t>();
  for (const int64_t id : request.ids) {
    for (int64_t i = 0; i <= context_; ++i) *token++ = file_[start + id * context_ + i];
  }
  return {{"tokens", windows.slice(1, 0, context_).contiguous()},
          {"labels", windows.slice(1, 1, context_).contiguous()}};
}

}  // namespace paddle_dp::models
