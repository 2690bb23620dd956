#pragma once

#include <mutex>
#include <shared_mutex>

#include "executor/table/export_file.h"

namespace paddle_dp {

/// One keyed table of an export, whole and in one process, which any number of threads read while one applies deltas.
///
/// A delta is read into a table of its own, which readers consult first from one moment on. It is then merged into the
/// main table a few thousand rows at a time. So every read sees the table as it was before the delta or as it is after,
/// and none waits for long.
class ServedRows {
 public:
  /// `file` is a base that has the table.
  ServedRows(const ExportFile& file, std::string name);

  /// [ids, width] values, and [ids, 2] shows and clicks. An id without a row has zeros.
  struct Found {
    Tensor values, counts;
  };
  /// `meanwhile` is called at a moment when the table is as it was read.
  Found read(std::span<const uint64_t> ids, const std::function<void()>& meanwhile) const;

  /// `at_switch` is called at the moment from which reads see the delta, while none is in progress. If this throws
  /// before that, nothing has changed. One thread at a time may call it.
  void apply(const ExportFile& delta, const std::function<void()>& at_switch);

  int64_t width() const { return rows_.width(); }

 private:
  struct Delta {
    RowStore changes;  // A removed id is a candidate here.
    std::vector<float> decays;

    RowHeader decayed(RowHeader header) const;
  };

  void merge_pending();
  void exclusively(const std::function<void()>& write);
  void in_pieces(int64_t count, const std::function<void(RowStore::Slot)>& write);
  uint64_t digest_after(const Delta& delta) const;

  std::string name_;
  uint64_t digest_ = 0;
  // glibc lets readers overtake a waiting writer for ever, so everyone passes `turnstile_` first.
  mutable std::mutex turnstile_;
  mutable std::shared_mutex mutex_;
  // These are guarded by `mutex_`.
  RowStore rows_;
  std::optional<Delta> pending_;
  int64_t decayed_rows_ = 0;  // The rows below this slot have had the pending decays.
};

}  // namespace paddle_dp
