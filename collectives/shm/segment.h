#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Zeroed memory that the processes of a host share. It has no name, so it goes when its last holder does, however that
/// ends. A process maps a segment once, also when several of its threads are ranks.
class Segment {
 public:
  static std::shared_ptr<Segment> create(int64_t bytes);
  /// The segment that another rank created, from its descriptor and `id()`.
  static std::shared_ptr<Segment> open(FileDescriptor file, uint64_t id);
  /// The segment that `address` lies in, or null. The caller's hold on that memory keeps the result valid.
  static const Segment* holding(const void* address);

  Segment(FileDescriptor file, uint64_t id);
  ~Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  /// The same in every process, and never 0.
  uint64_t id() const { return id_; }
  int descriptor() const { return file_.get(); }
  std::byte* data() const { return data_; }

  /// Backs a range with memory near the calling thread, so that a shortage is an error now and not a signal later.
  void commit(int64_t offset, int64_t bytes) const;

 private:
  FileDescriptor file_;
  uint64_t id_;
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace paddle_dp
