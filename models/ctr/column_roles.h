#pragma once

#include <paddle_dp/programs/ctr/schema.h>

namespace paddle_dp::models {

/// Whether a CSV column holds ids, numbers or times, by its name, which may be empty, and its first cells. As ids, a
/// price or a time stamp would teach the model next to nothing, since its values seldom come again. Throws
/// `InvalidArgument`, with the rest of a sentence, for one that plainly holds such values in a form that is not read.
Role infer_role(const std::string& name, const std::vector<std::string>& cells, DecimalMark mark);

}  // namespace paddle_dp::models
