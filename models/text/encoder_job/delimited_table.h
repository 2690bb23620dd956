#pragma once

#include "models/text/job/text_table.h"

namespace paddle_dp::models {

/// Reads CSV with commas or semicolons, or TSV. Its header has one of `names`, which are in lower case, and only a
/// title may stand above it. If there is none, every row is data, and the columns have no names. A table of one column
/// is read as whole lines. Cells are trimmed.
TextTable read_delimited_table(const TextSource& text, const std::vector<std::string>& names);

}  // namespace paddle_dp::models
