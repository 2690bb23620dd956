#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <fstream>

#include <paddle_dp/programs/datasets/text_decoder.h>
#include <paddle_dp/programs/datasets/token_file.h>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/core/sampled_digest.h"

namespace paddle_dp::models {
namespace {

// A text's start tells its encoding, and reading a terabyte more would only delay the first step.
void check_start(const ByteSource& text) {
  constexpr int most_mebibytes = 64;
  std::string block(1 << 20, '\0');
  for (int done = 0; done < most_mebibytes && text(block) > 0;) ++done;
}

}  // namespace

bool TokenFileHeader::starts(const std::filesystem::path& path) {
  std::array<char, 8> start{};
  if (is_regular_file(path)) std::ifstream(path).read(start.data(), start.size());
  return start == current_magic;
}

TokenFile::TokenFile(const std::string& path, Format format, const std::string& encoding)
    : stamp_(path), token_bytes_(format == Format::bytes ? 1 : 2) {
  require(format == Format::bytes || encoding.empty(), "--encoding is for text, and --tokens holds ids");
  const bool is_text = format == Format::bytes && encoding != raw_bytes;
  const InputFile input(stamp_);
  const ByteSource source = is_text ? decoded(input.source(), encoding, StrayBytes::rare, path) : input.source();
  const bool is_converted = is_text && !encoding.empty();
  if (const std::optional<int64_t> stored = stamp_.size(); stored && !input.is_compressed() && !is_converted) {
    if (is_text) check_start(source);
    file_ = std::make_shared<const FileDescriptor>(open_for_reading(path));
    bytes_ = *stored;
  } else {
    contents_ = bytes_up_to(INT64_MAX, source, path);
    bytes_ = contents_.numel();
  }
  if (is_text && first_bytes(std::ssize(byte_order_mark)) == byte_order_mark) skipped_ = std::ssize(byte_order_mark);
  bytes_ -= skipped_;
  require<FileError>(bytes_ > 0, "{}: is empty", path);
  if (format == Format::ids) first_bytes(7) == "PDP-TOK" ? read_header() : check_bare_ids();
}

TokenFile::TokenFile(const std::string& path, Tensor contents)
    : stamp_(path), contents_(std::move(contents)), bytes_(contents_.numel()) {
  read_header();
}

void TokenFile::read_header() {
  TokenFileHeader header;
  int64_t count = 0;
  constexpr int64_t framing = sizeof header + sizeof count;
  require<FileError>(bytes_ >= framing, "{}: is cut off", path());
  read_bytes(0, {reinterpret_cast<char*>(&header), sizeof header});
  read_bytes(bytes_ - static_cast<int64_t>(sizeof count), {reinterpret_cast<char*>(&count), sizeof count});
  require<FileError>(header.magic == TokenFileHeader::current_magic, "{}: is a token file of a newer release", path());
  require<FileError>(header.token_bytes == 2 || header.token_bytes == 4, "{}: has a damaged header", path());
  header_ = header;
  token_bytes_ = header.token_bytes;
  skipped_ = sizeof header;
  bytes_ -= framing;
  require<FileError>(bytes_ % token_bytes_ == 0 && count == size(),
                     "{}: is cut off, or joined to another file; make it again with paddle-dp-tokenize", path());
  require<FileError>(count > 0, "{}: has no tokens", path());
}

// Any even number of bytes can be read as ids, so the usual mistakes have to be told by their look.
void TokenFile::check_bare_ids() const {
  const std::string start = first_bytes(1 << 16);
  constexpr size_t enough_to_judge = 256;
  if (start.size() >= enough_to_judge) {
    const auto is_written = [](unsigned char byte) { return byte >= ' ' || std::isspace(byte) != 0; };
    require<FileError>(!std::ranges::all_of(start, is_written),
                       "{}: holds text, not binary uint16 ids; give a text with --data", path());
    // No vocabulary reaches 2^19, so the upper half of a wider id is below 8, and mostly 0.
    bool upper_halves_are_small = true;
    size_t zeros = 0, large_lower_halves = 0;
    for (size_t i = 0; i + 4 <= start.size(); i += 4) {
      std::array<uint16_t, 2> halves{};
      std::memcpy(halves.data(), &start[i], sizeof halves);
      large_lower_halves += halves[0] >= 8;
      upper_halves_are_small &= halves[1] < 8;
      zeros += halves[1] == 0;
    }
    require<FileError>(!upper_halves_are_small || zeros < start.size() / 8 || large_lower_halves == 0,
                       "{}: holds ids of 32 or 64 bits; write them as uint16, or make the file with paddle-dp-tokenize",
                       path());
  }
  require<FileError>(bytes_ % 2 == 0, "{}: has {} bytes, an odd number, so it does not hold uint16 ids", path(),
                     bytes_);
}

std::string TokenFile::first_bytes(int64_t most) const {
  std::string start(std::min(most, bytes_), '\0');
  read_bytes(0, start);
  return start;
}

// A mapping of the file would end the process with SIGBUS if the file were cut.
void TokenFile::read_bytes(int64_t offset, std::span<char> buffer) const {
  offset += skipped_;
  if (!file_) {
    std::copy_n(contents_.data<char>() + offset, buffer.size(), buffer.data());
    return;
  }
  const size_t filled = fill_buffer(buffer, [&](std::span<char> rest) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(file_->get(), rest.data(), rest.size(), offset));
    if (count < 0) fail_with_errno<FileError>("{}: cannot be read", path());
    offset += count;
    return static_cast<size_t>(count);
  });
  if (filled == buffer.size()) return;
  stamp_.require_unchanged();
  fail<FileError>("{}: has changed during the run: it ends early", path());
}

void TokenFile::read(std::span<const int64_t> starts, int64_t length, int64_t* tokens) const {
  std::vector<uint8_t> run(length * token_bytes_);
  for (const int64_t start : starts) {
    require(start >= 0 && start + length <= size(), "{}: has no tokens {} to {}", path(), start, start + length - 1);
    read_bytes(start * token_bytes_, {reinterpret_cast<char*>(run.data()), run.size()});
    for (const uint8_t* bytes = run.data(); bytes != run.data() + run.size(); bytes += token_bytes_, ++tokens) {
      *tokens = 0;
      for (int64_t i = 0; i < token_bytes_; ++i) *tokens |= int64_t{bytes[i]} << (8 * i);
    }
  }
  if (file_) stamp_.require_unchanged();
}

int64_t TokenFile::operator[](int64_t position) const {
  int64_t token = 0;
  read({&position, 1}, 1, &token);
  return token;
}

std::string TokenFile::fingerprint() const {
  Checksum checksum;
  add_sampled(checksum, bytes_, fingerprint_budget, [this](int64_t offset, int64_t length) {
    std::string block(length, '\0');
    read_bytes(offset, block);
    return block;
  });
  return fmt::format("{:016x}", checksum.value());
}

int64_t TokenFile::position_of_largest() const {
  int64_t best = 0, largest = -1;
  std::vector<int64_t> block(1 << 16);
  for (int64_t start = 0; start < size(); start += std::ssize(block)) {
    block.resize(std::min(std::ssize(block), size() - start));
    read({&start, 1}, std::ssize(block), block.data());
    const auto top = std::ranges::max_element(block);
    if (*top <= largest) continue;
    largest = *top;
    best = start + (top - block.begin());
  }
  return best;
}

}  // namespace paddle_dp::models
