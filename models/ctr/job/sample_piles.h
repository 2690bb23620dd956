#pragma once

#include <map>
#include <span>

#include <paddle_dp/programs/ctr/schema.h>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp::models {

/// Parsed samples in numbered piles. What does not fit in `memory_bytes` goes to a private scratch file in the folder
/// for temporary files. That file has no name, so it is gone when the process ends, however it ends.
class SamplePiles {
 public:
  /// The free space for scratch files.
  static double scratch_bytes();

  /// Starts with the empty piles that `numbers` lists.
  SamplePiles(const std::vector<int64_t>& numbers, size_t memory_bytes);

  bool has(int64_t pile) const { return piles_.contains(pile); }
  void add(int64_t pile, const Sample& sample);
  /// Replaces `bytes` by a pile's samples as `append_sample` writes them, in no particular order.
  void read(int64_t pile, std::string& bytes) const;

 private:
  // Where some samples of one pile are in the file. Each chunk starts with the `Chunk` of the pile's previous one, so
  // memory does not grow with the file.
  struct Chunk {
    int64_t offset = 0, bytes = 0;
  };
  struct Pile {
    Chunk last_written;
    std::string unwritten;
  };

  void write_out(Pile& pile);
  void read_in(int64_t offset, std::span<char> bytes) const;

  std::map<int64_t, Pile> piles_;
  size_t chunk_bytes_;
  FileDescriptor file_;
  int64_t file_bytes_ = 0;
};

}  // namespace paddle_dp::models
