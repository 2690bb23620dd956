#include "executor/table/export_file.h"

#include <set>

#include <nlohmann/json.hpp>

#include "executor/table/id_hash.h"
#include "executor/table/keyed_rows.h"
#include "runtime/base/check.h"
#include "runtime/core/deferred_file.h"
#include "runtime/core/finite.h"
#include "runtime/core/format.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {
namespace {

constexpr std::string_view table_key_prefix = "keyed table ";

int64_t bytes_of(const SafetensorsIndex::Entry& entry) { return entry.shape.numel() * size_of(entry.dtype); }

constexpr const char* dense_checksum_key = "dense checksum";

std::string checksum_of(const NamedTensors& tensors) {
  Checksum checksum;
  for (const auto& [name, tensor] : tensors) {
    const Tensor on_host = peek(tensor).to(cpu).contiguous();
    checksum.add({on_host.data<char>(), static_cast<size_t>(on_host.bytes())});
  }
  return fmt::format("{:016x}", checksum.value());
}

}  // namespace

void add_dense_checksum(Safetensors& dense) { dense.metadata[dense_checksum_key] = checksum_of(dense.tensors); }

std::string export_key_of(const std::string& weight) { return std::string(table_key_prefix) + weight; }

std::string export_note(uint64_t digest, std::optional<uint64_t> parent) {
  nlohmann::json note{{"digest", fmt::format("{:016x}", digest)}};
  if (parent) note["parent"] = fmt::format("{:016x}", *parent);
  return note.dump();
}

ExportFile::ExportFile(std::filesystem::path path, const std::optional<EncryptionKey>& key)
    : path_(std::move(path)), key_(key) {
  StoredFileReader file(path_, key_);
  index_ = read_safetensors_index(file);
  for (const auto& [name, note] : index_.metadata) {
    if (name.starts_with(table_key_prefix)) add_table(name.substr(table_key_prefix.size()));
  }
}

void ExportFile::add_table(const std::string& weight) try {
  const nlohmann::json note = nlohmann::json::parse(index_.metadata.at(export_key_of(weight)));
  const auto digest_named = [&](const char* name) {
    return note.contains(name) ? std::optional<uint64_t>(std::stoull(note.at(name).get<std::string>(), nullptr, 16))
                               : std::nullopt;
  };
  const SafetensorsIndex::Entry* values = find(weight);
  require(values != nullptr && values->dtype == float32 && values->shape.rank() == 2 && values->shape[1] > 0,
          "its rows are not a float32 matrix");
  const Table table{values->shape[0], values->shape[1], digest_named("digest"), digest_named("parent")};
  // An empty shape stands for any vector.
  const auto require_part = [&](const char* part, DType dtype, const Shape& shape) {
    const SafetensorsIndex::Entry* entry = find(table_part_name(weight, part));
    require(entry != nullptr && entry->dtype == dtype &&
                (shape.rank() > 0 ? entry->shape == shape : entry->shape.rank() == 1),
            "{} is missing, or is not {}{}", table_part_name(weight, part), dtype, shape);
  };
  require_part("ids", int64, {table.rows});
  require_part("counts", float32, {table.rows, 2});
  require(tables_.empty() || is_delta() == table.parent.has_value(), "only some of the tables are deltas");
  if (table.parent) {
    require(table.digest.has_value(), "it has no digest");
    require_part("removed", int64, {});
    require_part("decays", float32, {});
  }
  tables_[weight] = table;
} catch (const std::exception& error) {
  fail<FileError>("{}: its keyed table {} cannot be used: {:.200}", path_.native(), weight, error.what());
}

const SafetensorsIndex::Entry* ExportFile::find(const std::string& name) const {
  const auto entry = std::ranges::find(index_.entries, name, &SafetensorsIndex::Entry::name);
  return entry != index_.entries.end() ? &*entry : nullptr;
}

StoredFileReader ExportFile::open_at(const std::string& name) const {
  StoredFileReader file(path_, key_);
  require<FileError>(read_safetensors_index(file).metadata == index_.metadata,
                     "{}: was replaced while it was being read", path_.native());
  for (const SafetensorsIndex::Entry& entry : index_.entries) {
    if (entry.name == name) break;
    file.skip(bytes_of(entry));
  }
  return file;
}

Safetensors ExportFile::read_dense() const {
  if (tables_.empty()) return defer_safetensors(path_, key_);
  std::set<std::string> of_tables;
  for (const auto& [weight, table] : tables_) {
    of_tables.insert(weight);
    for (const char* part : {"ids", "counts", "removed", "decays"}) of_tables.insert(table_part_name(weight, part));
  }
  Safetensors dense{.metadata = index_.metadata};
  if (index_.entries.empty()) return dense;
  StoredFileReader file = open_at(index_.entries[0].name);
  for (const SafetensorsIndex::Entry& entry : index_.entries) {
    if (of_tables.contains(entry.name)) {
      file.skip(bytes_of(entry));
      continue;
    }
    const Tensor& tensor = dense.tensors[entry.name] = Tensor::empty(entry.shape, entry.dtype);
    file.read(tensor.address(), tensor.bytes());
  }
  const auto checksum = dense.metadata.find(dense_checksum_key);
  require<FileError>(checksum == dense.metadata.end() || checksum->second == checksum_of(dense.tensors),
                     "{}: is damaged: its dense weights do not match their checksum", path_.native());
  return dense;
}

void ExportFile::require_fits(const std::string& table, int64_t width, uint64_t digest) const {
  const auto found = tables_.find(table);
  require<FileError>(found != tables_.end(), "{}: has no keyed table {}", path_.native(), table);
  require<FileError>(found->second.width == width, "{}: its {} has the width {}, and the model's has {}",
                     path_.native(), table, found->second.width, width);
  require<FileError>(!is_delta() || digest == found->second.parent, "{}: {}", path_.native(),
                     digest == found->second.digest
                         ? "is a delta that the model has already"
                         : "is a delta that does not follow the model as it is; load its base, "
                           "and then every delta since, in order");
}

template <class T>
std::vector<T> ExportFile::read_vector(const std::string& name) const {
  if (!is_delta()) return {};
  std::vector<T> values(find(name)->shape.numel());
  open_at(name).read(values.data(), std::ssize(values) * int64_t{sizeof(T)});
  return values;
}

std::vector<float> ExportFile::decays(const std::string& table) const {
  std::vector<float> factors = read_vector<float>(table_part_name(table, "decays"));
  require<FileError>(std::ranges::all_of(factors, [](float factor) { return factor > 0 && factor <= 1; }),
                     "{}: its {} has a decay that is not between 0 and 1", path_.native(), table);
  return factors;
}

std::vector<uint64_t> ExportFile::removed(const std::string& table) const {
  return read_vector<uint64_t>(table_part_name(table, "removed"));
}

void ExportFile::read_rows(const std::string& table, RowStore& store, int rank, int ranks,
                           const std::function<void()>& after_some) const {
  StoredFileReader id_file = open_at(table_part_name(table, "ids"));
  StoredFileReader count_file = open_at(table_part_name(table, "counts"));
  StoredFileReader value_file = open_at(table);
  const int64_t width = store.width();
  const auto is_own = [&](uint64_t id) { return owner_of_id(id, ranks) == rank; };
  std::vector<uint64_t> ids;
  for (int64_t left = tables_.at(table).rows; left > 0; left -= std::ssize(ids)) {
    ids.resize(std::min(left, (1 << 20) / (width + 4)));
    id_file.read(ids.data(), std::ssize(ids) * int64_t{sizeof(uint64_t)});
    const Tensor counts = Tensor::empty({std::ssize(ids), 2});
    const Tensor values = Tensor::empty({std::ssize(ids), width});
    // `save_model` writes the ids of one rank together, so most pieces are passed over.
    const bool has_own = std::ranges::any_of(ids, is_own);
    has_own ? count_file.read(counts.address(), counts.bytes()) : count_file.skip(counts.bytes());
    has_own ? value_file.read(values.address(), values.bytes()) : value_file.skip(values.bytes());
    require<FileError>(!has_own || (is_finite(values) && is_finite(counts)), "{}: its {} holds NaN or infinity",
                       path_.native(), table);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!is_own(ids[i])) continue;
      RowStore::Slot row = store.find(ids[i]);
      require<FileError>(row == RowStore::absent || is_delta(), "{}: its {} has the id {} twice", path_.native(), table,
                         static_cast<int64_t>(ids[i]));
      if (!RowStore::is_row(row)) row = store.give_row(ids[i], row);
      RowHeader& header = store.header(row);
      header.shows = counts.data<float>()[2 * i];
      header.clicks = counts.data<float>()[2 * i + 1];
      require<FileError>(header.clicks >= 0 && header.shows >= 0, "{}: its {} has a negative count", path_.native(),
                         table);
      std::copy_n(values.data<float>() + i * width, width, store.values(row));
    }
    if (after_some) after_some();
  }
}

}  // namespace paddle_dp
