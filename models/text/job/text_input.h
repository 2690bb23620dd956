#pragma once

#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

/// A text file or a pipe, which is read once: decompressed, in UTF-8, without a byte-order mark, and with "\n" for
/// every kind of line end.
class TextInput {
 public:
  /// `encoding` is as for `decoded`.
  TextInput(const std::string& path, const std::string& encoding);

  const std::string& path() const { return path_; }
  /// Whether it starts with a JSON object, or is named so. Throws for an array of them, with how to make JSON lines of
  /// it.
  bool holds_json_lines() const;
  const ByteSource& source() const { return source_; }
  LineReader lines() const;
  std::string read_all() const;

 private:
  std::string path_, start_;
  ByteSource source_;
};

}  // namespace paddle_dp::models
