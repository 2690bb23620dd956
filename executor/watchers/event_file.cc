// The file is a series of TFRecords: a length, its checksum, an event, and its checksum.
#include "executor/watchers/event_file.h"

#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstring>

#include "executor/watchers/events.pb.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/base/utf8.h"

namespace paddle_dp {
namespace {

template <class Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// `bytes`, followed by their masked CRC-32C, which is not zlib's CRC.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc % 2 * 0x82f63b78U);
  }
  return bytes + little_endian(std::rotr(~crc, 15) + 0xa282ead8U);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// Readers take a folder's files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.{}", seconds_since_1970(), getpid())) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require<FileError>(!error, "{}: cannot be made a folder for curves: {}", folder.string(), error.message());
  file_.open(path_, std::ios::binary);
  if (!file_) fail_with_errno<FileError>("{}: cannot be written", path_.string());
  board::Event event;
  event.set_file_version("brain.Event:2");
  append(event);
}

void EventFile::start_at(int64_t step) {
  if (std::exchange(has_started_, true)) return;
  board::Event event;
  event.set_step(step);
  event.mutable_session_log()->set_status(board::Event::SessionLog::START);
  append(event);
}

void EventFile::add(int64_t step, std::string_view section, const Scores& scores) {
  board::Event event;
  event.set_step(step);
  for (const auto& [name, value] : scores) {
    board::Event::Scalar& scalar = *event.mutable_summary()->add_scalars();
    // A tag that is not UTF-8 would make a reader drop the event, or the rest of the file.
    scalar.set_tag(valid_utf8(fmt::format("{}/{}", section, name)));
    scalar.set_value(static_cast<float>(value));
  }
  append(event);
}

void EventFile::add_text(int64_t step, const std::string& tag, const std::string& text) {
  constexpr int string_type = 7;
  board::Event event;
  event.set_step(step);
  board::Event::Scalar& note = *event.mutable_summary()->add_scalars();
  note.set_tag(tag);
  note.mutable_metadata()->mutable_plugin()->set_name("text");
  note.mutable_text()->set_dtype(string_type);
  note.mutable_text()->add_strings("    " + valid_utf8(text));  // Markdown leaves an indented line as it is.
  append(event);
}

void EventFile::append(board::Event& event) {
  if (!file_) return;
  event.set_wall_time(seconds_since_1970());
  const std::string bytes = event.SerializeAsString();
  file_ << with_checksum(little_endian(uint64_t{bytes.size()})) << with_checksum(bytes) << std::flush;
  if (!file_) log_warning("{}: the curves end here: {}", path_.string(), std::strerror(errno));
}

}  // namespace paddle_dp
