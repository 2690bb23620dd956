#pragma once

#include <paddle_dp/safetensors.h>

#include "executor/checkpoint/training_state.h"
#include "runtime/core/stored_file.h"

// The files in which one rank stores its part of a checkpoint. docs/formats.md describes them.
namespace paddle_dp {

std::string part_file_name(std::string_view section, int rank);

/// A copy of one rank's part on the CPU, with a file's contents for each of `checkpoint_sections`.
using PartFiles = std::array<Safetensors, checkpoint_sections.size()>;

/// Replaces `part` by this rank's part of `tensors`, and uses its memory again where that fits. The part is the rank's
/// own slices, and an even piece of what all ranks have.
void copy_own_part(const Communicator& world, const StateTensors& tensors, PartFiles& part);

/// Where a tensor of such a file lies in the whole one.
struct PlaceInWhole {
  Shape shape;
  TensorSlice slice;
};

/// Throws `DamagedCheckpoint`, naming `path`, if the file's note on that makes no sense.
PlaceInWhole place_in_whole(const SafetensorsIndex& index, const SafetensorsIndex::Entry& entry,
                            const std::string& path);

}  // namespace paddle_dp
