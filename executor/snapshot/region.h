#pragma once

#include <paddle_dp/tensor.h>

#include "runtime/base/restart_memory.h"

namespace paddle_dp {

/// A range of the launcher's memory that is mapped as far as it is used.
class Region {
 public:
  Region(const LauncherMemory& memory, int64_t offset, int64_t limit)
      : memory_(&memory), offset_(offset), limit_(limit) {}

  /// Its start, from which at least `bytes` can be used until the next call.
  std::byte* reach(int64_t bytes);
  /// The same bytes, for as long as the tensor lives.
  Tensor as_tensor(int64_t bytes);
  /// Gives the system back what lies past `bytes`, if that is much.
  void trim(int64_t bytes);

 private:
  const LauncherMemory* memory_;
  int64_t offset_, limit_;
  std::shared_ptr<std::byte> mapping_;
  int64_t mapped_ = 0, used_ = 0;
};

/// The regions that one rank has for one `DataParallel`. The next generation's rank in its place has the same.
class Area {
 public:
  /// So many of a program's `DataParallel`s can have snapshots at a time.
  static constexpr int count = 4;
  /// Two for snapshots, and one for the logbook.
  static constexpr int banks = 3;
  static constexpr int regions_in_bank = 8192;

  /// `holder` is the rank's place among those of its launcher.
  Area(const RestartMemory& memory, int number, int holder);

  Region region(int bank, int number) const { return {*memory_, offset_of(bank, number), region_bytes_}; }
  void clear(int bank) const { memory_->release(offset_of(bank, 0), regions_in_bank * region_bytes_); }

 private:
  int64_t offset_of(int bank, int number) const;

  const LauncherMemory* memory_;
  int64_t place_, region_bytes_;
};

}  // namespace paddle_dp
