#pragma once

#include <filesystem>

namespace paddle_dp::models {

/// Whether an entry of a data folder is something that systems, editors and people leave beside the data: a hidden
/// file, a backup, an unfinished copy, a checksum, a thumbnail cache, a job's marker or a README. Only the last
/// component of the name is judged, in any case. A file that the user names is data, whatever this says of it.
bool is_clutter(const std::filesystem::path& file_or_folder);

}  // namespace paddle_dp::models
