#pragma once

#include <array>
#include <memory>
#include <string>

#include <paddle_dp/programs/datasets/file_stamp.h>
#include <paddle_dp/tensor.h>

namespace paddle_dp {
class FileDescriptor;
}

namespace paddle_dp::models {

/// The start of a token file that says what it holds; see docs/formats.md. The ids follow, and then their count.
struct TokenFileHeader {
  static constexpr std::array<char, 8> current_magic{'P', 'D', 'P', '-', 'T', 'O', 'K', '1'};

  /// Whether this is a regular file that starts with one.
  static bool starts(const std::filesystem::path& path);

  std::array<char, 8> magic = current_magic;
  uint32_t token_bytes = 0, vocabulary = 0;
  /// Its `Tokenizer::fingerprint`.
  uint64_t tokenizer = 0;
};

/// A file as one long row of tokens. A plain file is read piece by piece, so it may be larger than memory; what comes
/// from a pipe, or has to be decompressed or converted, is held in memory. Any thread may read. Failures are thrown as
/// `FileError`, and a plain file that changes is one.
class TokenFile {
 public:
  /// The bytes of a text in UTF-8, or ids: after a `TokenFileHeader`, or else bare little-endian uint16.
  enum class Format { bytes, ids };

  /// `encoding` is that of a text, as for `decoded`.
  TokenFile(const std::string& path, Format format, const std::string& encoding = "");

  /// Ids that were made from the text at `path`. `contents` are the bytes of a file with a header.
  TokenFile(const std::string& path, Tensor contents);

  const std::optional<TokenFileHeader>& header() const { return header_; }
  const std::string& path() const { return stamp_.path().native(); }
  int64_t size() const { return bytes_ / token_bytes_; }

  /// Fills `tokens` with the runs of `length` tokens that begin at each of `starts`.
  void read(std::span<const int64_t> starts, int64_t length, int64_t* tokens) const;
  /// It costs a system call or two, so use `read` for many tokens.
  int64_t operator[](int64_t position) const;
  /// Where the first of the largest tokens is.
  int64_t position_of_largest() const;
  /// Of the tokens, however they are stored. It reads at most 256 MiB.
  std::string fingerprint() const;

 private:
  void read_bytes(int64_t offset, std::span<char> buffer) const;
  std::string first_bytes(int64_t most) const;
  void read_header();
  void check_bare_ids() const;

  FileStamp stamp_;
  std::optional<TokenFileHeader> header_;
  int64_t token_bytes_ = 0;
  // One of these two holds the tokens, in `bytes_` bytes after the first `skipped_`.
  std::shared_ptr<const FileDescriptor> file_;
  Tensor contents_;
  int64_t skipped_ = 0, bytes_ = 0;
};

}  // namespace paddle_dp::models
