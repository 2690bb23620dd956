#pragma once

#include <memory>

#include <paddle_dp/programs/ctr/schema.h>
#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

/// Samples that are only to be predicted need no label or mask.
enum class Labels { read, unused };

/// Goes through one file. Finding a sample is cheap and parsing it is optional, so that ranks can share a file.
/// Failures are thrown as `FileError`, with the file, line, column and cause.
class SampleReader {
 public:
  /// `schema` must outlive the reader.
  static std::unique_ptr<SampleReader> open(const TextSource& source, const Schema& schema, Labels labels);
  /// For samples to predict that come one by one. It never reads past the current line, so it takes no title lines.
  static std::unique_ptr<SampleReader> open_live(const TextSource& source, const Schema& schema);
  virtual ~SampleReader() = default;

  /// Moves to the next sample, past empty lines. False at the end.
  virtual bool next();
  void parse(Sample& sample);
  /// Throws, with the file and the current line.
  [[noreturn]] void reject(const std::string& cause) const;
  /// Whether `next` would return without reading more.
  bool has_line_waiting() const { return lines.has_line_waiting(); }
  /// What the reader passes over in this file, for the user.
  const std::vector<std::string>& notes() const { return notes_; }

 protected:
  SampleReader(const TextSource& source, const Schema& schema, Labels labels)
      : lines(source), schema(schema), decimal_mark(schema.decimal_mark), labels_(labels) {}

  /// Calls `store` with each value of the current sample.
  virtual void parse_values(Sample& sample) = 0;
  virtual int64_t line_number() const { return lines.number(); }

  /// `text` is value number `index` of `column`, which stands at `place` in the line. Both count from 0.
  void store(const Column& column, size_t place, int64_t index, std::string_view text, Sample& sample) const;
  bool is_needed(const Column& column) const;
  [[noreturn]] void reject(const Column& column, size_t place, const std::string& cause) const;
  void note(const std::string& text) { notes_.push_back(lines.name() + ": " + text); }

  LineReader lines;
  std::string_view line;
  const Schema& schema;
  DecimalMark decimal_mark;

 private:
  Labels labels_;
  std::vector<std::string> notes_;
};

}  // namespace paddle_dp::models
