#pragma once

#include <paddle_dp/programs/job.h>
#include <paddle_dp/programs/vision/image_set.h>

namespace paddle_dp::models {

/// Collective. Reads each file of `sets` once, shared out over the ranks and their threads, and records its digest in
/// its set. If any cannot be used, all ranks throw a `FileError` that lists them.
void check_images(const Job& job, const std::vector<const ImageSet*>& sets);

/// The images of `held_out`, which has been checked, whose bytes are not those of a checked file of `training`.
ImageSet without_copies(const ImageSet& held_out, const ImageSet& training);

}  // namespace paddle_dp::models
