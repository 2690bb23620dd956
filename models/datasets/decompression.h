#pragma once

#include <string>
#include <string_view>

#include <paddle_dp/programs/datasets/byte_source.h>

namespace paddle_dp::models {

/// The contents of `source`, whose `compression` is as `compression_of` names it. Streams that follow one another are
/// joined. A stream that is cut off, fails its checksum or is followed by other bytes is an error that names `path`.
ByteSource decompressed(ByteSource source, std::string_view compression, const std::string& path);

}  // namespace paddle_dp::models
