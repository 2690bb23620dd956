#pragma once

#include <paddle_dp/programs/ctr/sample_reader.h>

#include "models/ctr/csv_layout.h"
#include "models/lines/csv_rows.h"

namespace paddle_dp::models {

/// Reads CSV or TSV. A file with a header is matched to the schema by names, and one without by places.
class CsvReader : public SampleReader {
 public:
  CsvReader(const TextSource& source, const Schema& schema, Labels labels);
  /// As `SampleReader::open_live`. The first line is a header if it names at least half of the model's columns.
  CsvReader(const TextSource& source, const Schema& schema);

  bool next() final { return rows_->next(); }
  /// The current sample's label, as it is written.
  std::string_view label();

 private:
  bool names_columns(const CsvLayout::Row& row) const;
  CsvLayout layout_of_first_line();
  void skip_titles(const CsvLayout& layout, Labels labels);
  void match_names(const CsvLayout::Row& header);
  void match_places(size_t width);
  bool has_doubtful_points(const CsvLayout& layout) const;
  const std::vector<std::string_view>& cells();
  void parse_values(Sample& sample) override;
  int64_t line_number() const final { return rows_->line_number(); }

  std::unique_ptr<CsvRows> rows_;
  // A row without the label but with one cell too many looks like one with it, and would be read in the wrong columns.
  bool checks_label_ = false;
  std::vector<const Column*> columns_;  // Of each cell; null for one that the schema lacks.
};

}  // namespace paddle_dp::models
