#pragma once

#include <paddle_dp/safetensors.h>

#include "executor/checkpoint/training_state.h"
#include "runtime/core/stored_file.h"

// The files in which one rank stores its part of a checkpoint. docs/formats.md describes them.
namespace paddle_dp {

std::string part_file_name(std::string_view section, int rank);

/// One file of a rank's part. Its tensors are copies on the CPU, except for those that are `streamed`.
struct PartFile : Safetensors {
  StateTensors streamed;
};

/// One for each of `checkpoint_sections`.
using PartFiles = std::array<PartFile, checkpoint_sections.size()>;

/// The bytes of such a file, to be taken from the front. The file must outlive it.
class FileImage {
 public:
  explicit FileImage(const PartFile& file);
  FileImage(const FileImage&) = delete;
  FileImage& operator=(const FileImage&) = delete;

  /// 0 for a file without tensors, which is not written.
  int64_t size() const;
  /// The next bytes, at most `limit` of them, and none only at the end. They are valid until the next call.
  std::string_view take(size_t limit = SIZE_MAX);

 private:
  const PartFile& file_;
  SafetensorsLayout layout_;
  size_t next_tensor_ = 0;
  int64_t next_row_ = 0;  // Of a streamed one.
  Tensor streamed_rows_;
  std::string_view ready_;
};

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
