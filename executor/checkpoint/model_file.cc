#include <paddle_dp/model_file.h>

#include "collectives/core/lengths.h"
#include "executor/checkpoint/newest.h"
#include "executor/shards/with_weights.h"
#include "executor/table/export_file.h"
#include "executor/table/id_hash.h"
#include "executor/table/table_state.h"
#include "runtime/base/check.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {
namespace {

using Metadata = decltype(Safetensors::metadata);

// A file whose large tensors lie in pieces on all ranks, and go through rank 0 a few megabytes at a time.
class GatheredFile {
 public:
  GatheredFile(const Communicator& world, const nn::Module& model, Safetensors contents)
      : world_(world), model_(model), contents_(std::move(contents)) {}

  void add_whole(const std::string& name, const Tensor& tensor) { contents_.tensors[name] = tensor; }
  void add_note(const std::string& key, std::string value) { contents_.metadata[key] = std::move(value); }

  // Collective. This rank has a piece of the given shape, and `address_of` says where each of its entries is.
  void add_pieces(const std::string& name, const Shape& own, DType dtype,
                  std::function<const void*(int64_t)> address_of) {
    const Lengths counts = number_of_each_rank(world_, own[0]);
    add_whole(name, Tensor::wrap(nullptr, own.with(0, total_of(counts)), dtype));
    const int64_t bytes = own.with(0, 1).numel() * size_of(dtype);
    const auto load = [bytes, address_of = std::move(address_of)](int64_t first, const Tensor& room) {
      for (int64_t i = 0; i < room.numel() / bytes; ++i)
        std::copy_n(static_cast<const char*>(address_of(first + i)), bytes, room.data<char>() + i * bytes);
    };
    const auto unload = [this](int64_t /*first*/, const Tensor& room) { append(room); };
    for (int sender = 0; sender < world_.size(); ++sender)
      pieces_[name].push_back({sender, counts[sender], bytes, load, unload});
  }

  // Collective.
  void write(const std::filesystem::path& path, const std::optional<EncryptionKey>& key) {
    const SafetensorsLayout layout = lay_out_safetensors(contents_);
    on_first_rank([&] { file_.emplace(path, key).write(layout.header); });
    for (size_t first = 0, last = 0; first < layout.names.size(); first = last + 1) {
      for (last = first; last < layout.names.size() && !pieces_.contains(layout.names[last]);) ++last;
      on_first_rank([&] {
        for (size_t i = first; i < last; ++i) append(peek(layout.tensors[i]).contiguous().to(cpu));
      });
      if (last < layout.names.size()) ship_in_order(world_, pieces_.at(layout.names[last]), 0);
    }
    on_first_rank([&] { file_->commit(); });
  }

 private:
  void append(const Tensor& tensor) { file_->write({tensor.data<char>(), static_cast<size_t>(tensor.bytes())}); }
  void on_first_rank(const std::function<void()>& action) const { with_weights_on_first_rank(world_, model_, action); }

  Communicator world_;
  nn::Module model_;
  Safetensors contents_;
  std::map<std::string, std::vector<Shipment>> pieces_;
  std::optional<StoredFileWriter> file_;
};

void add_table(GatheredFile& file, const NamedTable& table, bool is_delta) {
  const RowStore& store = table.rows.store;
  const auto slots = std::make_shared<const std::vector<RowStore::Slot>>(
      store.rows_by_hash([&](RowStore::Slot row) { return !is_delta || store.header(row).is_changed != 0; }));
  const auto header_at = [slots, &store](int64_t i) -> const RowHeader& {
    if (i + prefetch_distance < slots->size()) store.prefetch_slot((*slots)[i + prefetch_distance]);
    return store.header((*slots)[i]);
  };
  const int64_t count = std::ssize(*slots);
  file.add_pieces(table.name_of("ids"), {count}, int64, [=](int64_t i) { return &header_at(i).id_halves; });
  file.add_pieces(table.name_of("counts"), {count, 2}, float32, [=](int64_t i) { return &header_at(i).shows; });
  file.add_pieces(table.name, {count, store.width()}, float32, [=](int64_t i) { return &header_at(i) + 1; });
  if (!is_delta) return;
  std::vector<uint64_t>& removed = table.rows.removed;
  std::ranges::sort(removed, {}, hash_of_id);
  table.rows.changes_of_removed.add_all();
  file.add_pieces(table.name_of("removed"), {std::ssize(removed)}, int64,
                  [&removed](int64_t i) { return &removed[i]; });
  file.add_whole(table.name_of("decays"), Tensor::from(table.rows.history.decays));
}

void save(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
          const Metadata& metadata, const std::optional<EncryptionKey>& key, bool is_delta) {
  const std::vector<NamedTable> tables = keyed_tables_of(model);
  require(!is_delta || !tables.empty(), "save_delta: the model has no keyed table");
  Safetensors dense{model.dense_state(), metadata};
  if (!tables.empty()) with_weights(model, [&] { add_dense_checksum(dense); });
  GatheredFile file(world, model, std::move(dense));
  std::vector<uint64_t> digests;
  for (const NamedTable& table : tables) {
    require_ranks_of(table.rows, world);
    all_or_none(world, [&] {
      require(table.rows.is_finite, "{}: was not saved, as {} is not finite", path.native(), table.name);
    });
    const uint64_t digest = digests.emplace_back(table.rows.digest(world));
    file.add_note(export_key_of(table.name),
                  export_note(digest, is_delta ? std::optional(table.rows.history.exported_digest) : std::nullopt));
    add_table(file, table, is_delta);
  }
  file.write(path, key);
  for (size_t i = 0; i < tables.size(); ++i) tables[i].rows.mark_exported(digests[i]);
}

void load_rows(const Communicator& world, const ExportFile& file, const NamedTable& table) {
  KeyedRows& rows = table.rows;
  all_or_none(world, [&] {
    require(rows.pulls.empty(), "load_model: a step is open; commit it first");
    if (!file.is_delta()) rows.clear();
    rows.undo_log.reset();
    rows.store.note_change_of_all();
    for (const float decay : file.decays(table.name))
      rows.store.for_each([&](RowStore::Slot slot) { rows.store.header(slot).decay(decay); });
    for (const uint64_t id : file.removed(table.name)) {
      if (const RowStore::Slot slot = rows.store.find(id); slot != RowStore::absent) rows.store.remove(slot);
    }
    file.read_rows(table.name, rows.store, world.rank(), world.size(), [&] { require_room_for(table); });
  });
  const uint64_t digest = rows.digest(world);
  all_or_none(world, [&] {
    require(file.tables().at(table.name).digest.value_or(digest) == digest,
            "{}: is damaged, or differs between the hosts: its {} does not match its digest", file.path().native(),
            table.name);
  });
  rows.mark_exported(digest);
}

// Collective. Another model's weights are the fault of the file.
void naming_file(const Communicator& world, const std::string& path, const std::function<void()>& action) {
  all_or_none(world, [&] {
    try {
      action();
    } catch (const InvalidArgument& error) {
      fail<FileError>("{}: {}", path, error.what());
    }
  });
}

void load_file(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
               const std::optional<EncryptionKey>& key) {
  const std::vector<NamedTable> tables = keyed_tables_of(model);
  std::optional<ExportFile> file;
  all_or_none(world, [&] { file.emplace(path, key); });
  require_same_on_all_ranks(world, {{"whether the file is a delta", file->is_delta() ? "yes" : "no"}});
  for (const NamedTable& table : tables) {
    require_ranks_of(table.rows, world);
    const uint64_t digest = file->is_delta() ? table.rows.digest(world) : 0;
    all_or_none(world, [&] { file->require_fits(table.name, table.rows.store.width(), digest); });
  }
  naming_file(world, path, [&] {
    require(file->tables().size() == tables.size(), "has {} keyed table(s), and the model has {}",
            file->tables().size(), tables.size());
    model.load_dense_state(file->read_dense().tensors);
  });
  for (const NamedTable& table : tables) load_rows(world, *file, table);
}

void load_checkpoint(const Communicator& world, const nn::Module& model, const StoredState& state) {
  const std::vector<NamedTable> tables = keyed_tables_of(model);
  const StoredTensors of_tables = state.tensors.below("tables/");
  const NamedTensors weights = read_weights_for(model, state.tensors.below("model/"));
  naming_file(world, state.path, [&] {
    require_tables_fit(tables, of_tables);
    model.load_dense_state(weights);
  });
  for (const NamedTable& table : tables) load_table_state(world, table, of_tables, StoredUse::weights);
}

}  // namespace

void save_model(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const Metadata& metadata, const std::optional<EncryptionKey>& key) {
  save(world, model, path, metadata, key, /*is_delta=*/false);
}

void save_delta(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const Metadata& metadata, const std::optional<EncryptionKey>& key) {
  save(world, model, path, metadata, key, /*is_delta=*/true);
}

void load_model(const Communicator& world, const nn::Module& model, const std::filesystem::path& path,
                const std::optional<EncryptionKey>& key) {
  const ReadOptions options{.key = key, .only_sections = {"model", "tables"}};
  const std::optional<StoredState> checkpoint = find_newest_at(
      world, path, [&](const CheckpointLocation& location) { return open_checkpoint(world, location, options); });
  checkpoint ? load_checkpoint(world, model, *checkpoint) : load_file(world, model, path, key);
}

}  // namespace paddle_dp
