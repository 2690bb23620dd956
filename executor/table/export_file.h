#pragma once

#include <paddle_dp/safetensors.h>

#include "executor/table/row_store.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {

/// Reads a file of `save_model` or `save_delta`, or any other safetensors file, and never holds a whole table.
/// docs/formats.md describes the tables' tensors. Failures are thrown as `FileError`.
class ExportFile {
 public:
  /// A keyed table's numbers.
  struct Table {
    int64_t rows = 0, width = 0;
    /// Those of the table after this file and, for a delta, before it. A base that another program has made has none.
    std::optional<uint64_t> digest, parent;
  };

  ExportFile(std::filesystem::path path, const std::optional<EncryptionKey>& key);

  const std::filesystem::path& path() const { return path_; }
  /// By the names of their parameters.
  const std::map<std::string, Table>& tables() const { return tables_; }
  bool is_delta() const { return !tables_.empty() && tables_.begin()->second.parent.has_value(); }
  const decltype(Safetensors::metadata)& metadata() const { return index_.metadata; }
  /// The metadata, and all tensors that are not the tables'. In a file without tables, matrices are deferred.
  Safetensors read_dense() const;

  /// Throws unless this has the table, with that width, and is a base or follows a table with the given digest.
  void require_fits(const std::string& table, int64_t width, uint64_t digest) const;
  /// A delta is applied in this order: the decays to all rows, then the removals, then the rows.
  std::vector<float> decays(const std::string& table) const;
  std::vector<uint64_t> removed(const std::string& table) const;
  /// Puts the rows into `store`, but only those of `rank` among `ranks`. It calls `after_some` after each few megabytes
  /// of the file, whoever owns them.
  void read_rows(const std::string& table, RowStore& store, int rank = 0, int ranks = 1,
                 const std::function<void()>& after_some = {}) const;

 private:
  void add_table(const std::string& weight);
  const SafetensorsIndex::Entry* find(const std::string& name) const;
  StoredFileReader open_at(const std::string& name) const;
  template <class T>
  std::vector<T> read_vector(const std::string& name) const;

  std::filesystem::path path_;
  std::optional<EncryptionKey> key_;
  SafetensorsIndex index_;
  std::map<std::string, Table> tables_;
};

/// Notes a checksum of the tensors in the metadata, which `read_dense` then checks.
void add_dense_checksum(Safetensors& dense);

/// The key in a file's metadata that marks the tensor `weight` as the rows of a keyed table, and its value.
std::string export_key_of(const std::string& weight);
std::string export_note(uint64_t digest, std::optional<uint64_t> parent);

}  // namespace paddle_dp
