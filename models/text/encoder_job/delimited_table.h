#pragma once

#include "models/text/job/text_table.h"

namespace paddle_dp::models {

/// Reads CSV with commas or semicolons, or TSV. Its header is the first row near the top that has one of `names`, which
/// are in lower case, and the rows above that are a title. If there is none, every row is data, and the columns have no
/// names. A table of one column is read as whole lines. Cells are trimmed.
TextTable read_delimited_table(const TextSource& text, const std::vector<std::string>& names);

}  // namespace paddle_dp::models
