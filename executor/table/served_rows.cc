#include "executor/table/served_rows.h"

#include "runtime/base/check.h"

namespace paddle_dp {

ServedRows::ServedRows(const ExportFile& file, std::string name)
    : name_(std::move(name)), rows_(file.tables().at(name_).width, 1) {
  file.read_rows(name_, rows_);
  digest_ = rows_.digest();
  require<FileError>(file.tables().at(name_).digest.value_or(digest_) == digest_,
                     "{}: is damaged: its {} does not match its digest", file.path().native(), name_);
}

RowHeader ServedRows::Delta::decayed(RowHeader header) const {
  for (const float decay : decays) header.decay(decay);
  return header;
}

// Only a delta with decays takes a pass over the whole table.
uint64_t ServedRows::digest_after(const Delta& delta) const {
  const auto term_of = [&](RowStore::Slot row) { return rows_.digest_of(delta.decayed(rows_.header(row)), row); };
  uint64_t digest = delta.decays.empty() ? digest_ : 0;
  for (RowStore::Slot row = 0; !delta.decays.empty() && row < rows_.rows(); ++row) digest += term_of(row);
  delta.changes.for_each([&](RowStore::Slot changed) {
    const RowStore::Slot row = rows_.find(delta.changes.header(changed).id());
    if (row != RowStore::absent) digest -= term_of(row);
  });
  return digest + delta.changes.digest();
}

ServedRows::Found ServedRows::read(std::span<const uint64_t> ids, const std::function<void()>& meanwhile) const {
  Found found{Tensor::zeros({std::ssize(ids), width()}), Tensor::zeros({std::ssize(ids), 2})};
  std::unique_lock turn(turnstile_);
  const std::shared_lock lock(mutex_);
  turn.unlock();
  meanwhile();
  const std::vector<RowStore::Slot> slots = rows_.find(ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + prefetch_distance < ids.size()) rows_.prefetch_slot(slots[i + prefetch_distance]);
    const RowStore::Slot changed = pending_ ? pending_->changes.find(ids[i]) : RowStore::absent;
    const bool is_changed = changed != RowStore::absent;
    const RowStore& store = is_changed ? pending_->changes : rows_;
    const RowStore::Slot row = is_changed ? changed : slots[i];
    if (!RowStore::is_row(row)) continue;
    const bool lacks_decays = pending_ && !is_changed && row >= decayed_rows_;
    const RowHeader header = lacks_decays ? pending_->decayed(store.header(row)) : store.header(row);
    found.counts.data<float>()[2 * i] = header.shows;
    found.counts.data<float>()[2 * i + 1] = header.clicks;
    std::copy_n(store.values(row), width(), found.values.data<float>() + i * width());
  }
  return found;
}

void ServedRows::exclusively(const std::function<void()>& write) {
  const std::scoped_lock turn(turnstile_);
  const std::scoped_lock lock(mutex_);
  write();
}

void ServedRows::in_pieces(int64_t count, const std::function<void(RowStore::Slot)>& write) {
  constexpr int64_t piece = 2048;
  for (int64_t first = 0; first < count; first += piece) {
    exclusively([&] {
      for (int64_t slot = first; slot < std::min(first + piece, count); ++slot) write(slot);
    });
  }
}

void ServedRows::apply(const ExportFile& delta, const std::function<void()>& at_switch) {
  if (pending_) merge_pending();  // The last merge has run out of memory.
  delta.require_fits(name_, width(), digest_);
  Delta read{RowStore(width(), 1), delta.decays(name_)};
  delta.read_rows(name_, read.changes);
  for (const uint64_t id : delta.removed(name_)) {
    if (read.changes.find(id) == RowStore::absent) read.changes.add_candidate(id);
  }
  const uint64_t digest = digest_after(read);
  require<FileError>(digest == delta.tables().at(name_).digest, "{}: is damaged: its {} does not match its digest",
                     delta.path().native(), name_);
  digest_ = digest;

  exclusively([&] {
    pending_ = std::move(read);
    decayed_rows_ = 0;
    at_switch();
  });
  merge_pending();
}

void ServedRows::merge_pending() {
  in_pieces(pending_->decays.empty() ? 0 : rows_.rows(), [&](RowStore::Slot row) {
    rows_.header(row) = pending_->decayed(rows_.header(row));
    decayed_rows_ = row + 1;
  });
  exclusively([&] { pending_->decays.clear(); });
  const RowStore& changes = pending_->changes;
  in_pieces(changes.candidates(), [&](RowStore::Slot index) {
    const RowStore::Slot row = rows_.find(changes.header(RowStore::first_candidate + index).id());
    if (row != RowStore::absent) rows_.remove(row);
  });
  in_pieces(changes.rows(), [&](RowStore::Slot changed) {
    const uint64_t id = changes.header(changed).id();
    RowStore::Slot row = rows_.find(id);
    if (row == RowStore::absent) row = rows_.add_row(id);
    rows_.header(row) = changes.header(changed);
    std::copy_n(changes.values(changed), width(), rows_.values(row));
  });
  std::optional<Delta> merged;  // Freed outside the lock.
  exclusively([&] { merged.swap(pending_); });
}

}  // namespace paddle_dp
