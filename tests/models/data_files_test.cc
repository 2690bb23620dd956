#include <archive.h>
#include <archive_entry.h>

#include <fstream>

#include <gmock/gmock.h>
#include <paddle_dp/programs/datasets/corpus.h>
#include <paddle_dp/programs/datasets/idx.h>
#include <paddle_dp/programs/datasets/token_file.h>

#include "models/datasets/input_file.h"
#include "tests/models/sample_files.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using models::TokenFile;
using testing::HasSubstr;
using namespace std::string_literals;

std::string packed(const std::string& bytes, const char* filter, const char* format = "raw") {
  std::string result(bytes.size() * 2 + 20'000, '\0');
  size_t used = 0;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  if (filter != nullptr) archive_write_add_filter_by_name(writer.get(), filter);
  archive_write_set_format_by_name(writer.get(), format);
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  archive_write_open_memory(writer.get(), result.data(), result.size(), &used);
  archive_entry_set_pathname(entry.get(), "data");
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_entry_set_size(entry.get(), std::ssize(bytes));
  archive_write_header(writer.get(), entry.get());
  archive_write_data(writer.get(), bytes.data(), bytes.size());
  EXPECT_EQ(archive_write_close(writer.get()), ARCHIVE_OK);
  return result.substr(0, used);
}

std::string text_of(const TokenFile& file) {
  std::vector<int64_t> tokens(file.size());
  file.read(std::array<int64_t, 1>{0}, file.size(), tokens.data());
  return {tokens.begin(), tokens.end()};
}

class DataFile : public testing::Test {
 protected:
  std::string read_text(const std::string& bytes, const std::string& encoding = "") const {
    return text_of(TokenFile(dir.write("x", bytes), TokenFile::Format::bytes, encoding));
  }
  std::string refusal_of(const std::string& bytes, const std::string& encoding = "") const {
    return error_of([&] { read_text(bytes, encoding); });
  }

  static constexpr std::array compressions{"gzip", "zstd", "bzip2", "xz"};
  ScratchDir dir;
};

TEST_F(DataFile, EveryReaderTakesEveryCompression) {
  const std::string text = two_topic_text();
  const models::Corpus plain = models::read_corpus(dir.write("x", text), 1);
  for (const char* compression : compressions) {
    SCOPED_TRACE(compression);
    EXPECT_EQ(read_text(packed(text, compression)), text);
    EXPECT_EQ(read_text(packed(text, compression) + packed("end", compression)), text + "end");
    EXPECT_EQ(read_text(packed(packed(text, compression), "gzip")), text);
    EXPECT_EQ(models::read_corpus(dir.write("x", packed(text, compression)), 1).tokens, plain.tokens);
    EXPECT_EQ(TokenFile(dir.write("x", packed("\1\2\3\4", compression)), TokenFile::Format::ids)[1], 0x403);
    EXPECT_THAT(models::read_idx(dir.write("x", packed(idx_header({2}) + "\1\2", compression))).to_vector<int64_t>(),
                testing::ElementsAre(1, 2));
  }
}

TEST_F(DataFile, ACompressedFileThatIsCutAnywhereIsRefused) {
  const std::string text = two_letter_words(200);
  for (const char* compression : compressions) {
    const std::string whole = packed(text, compression);
    for (size_t length = 10; length < 2 * whole.size(); ++length) {
      if (length == whole.size()) continue;
      EXPECT_THAT(refusal_of((whole + whole).substr(0, length)), HasSubstr("is cut off")) << compression << length;
    }
  }
}

TEST_F(DataFile, AFlippedBitNeverChangesTheText) {
  const std::string text = two_letter_words(200);
  for (const char* compression : {"gzip", "bzip2", "xz"}) {  // In zstd, a checksum is up to the writer.
    const std::string whole = packed(text, compression);
    for (size_t place = 0; place < whole.size(); ++place) {
      std::string damaged = whole + whole;
      damaged[whole.size() + place] ^= 4;
      try {
        EXPECT_EQ(read_text(damaged), text + text) << compression << place;
      } catch (const FileError& error) {
        EXPECT_THAT(error.what(), HasSubstr("/x: "));
      }
    }
  }
}

TEST_F(DataFile, FormatsThatAreNotReadAreNamed) {
  EXPECT_THAT(refusal_of("PAR1\x15\4\x15\0"s), HasSubstr("/x: is a Parquet file, which is not read; export it"));
  EXPECT_THAT(refusal_of(packed("text", "xz", "ustar")), HasSubstr("is a tar archive"));
  EXPECT_THAT(refusal_of(packed("text", nullptr, "zip")), HasSubstr("is a zip archive"));
  EXPECT_THAT(refusal_of("\x93NUMPY\1"), HasSubstr("is a NumPy file"));
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
  for (const char* text : {"PAR1,PAR2\n", "ORCHARD\n", "BZh, said the bee\n"}) EXPECT_EQ(read_text(text), text);
}

TEST_F(DataFile, TextIsConvertedFromTheEncodingThatIsNamedAndNoneIsGuessed) {
  EXPECT_EQ(read_text("caf\xE9 \x80", "WINDOWS-1252"), "café €");
  EXPECT_EQ(read_text("\xFF\xFE\xE9\0"s, "UTF-16"), "é");
  EXPECT_EQ(read_text("\xEF\xBB\xBF\xC3\xA9"), "é");
  EXPECT_EQ(read_text("\xE9\0"s, "bytes"), "\xE9\0"s);
  EXPECT_THAT(refusal_of("tea\ncaf\xE9\n"), testing::AllOf(HasSubstr("line 2: is not UTF-8"), HasSubstr("--encoding")));
  EXPECT_THAT(refusal_of("a\0b\0"s), HasSubstr("--encoding UTF-16"));
  EXPECT_THAT(refusal_of("caf\xC3"), HasSubstr("is not UTF-8"));
  EXPECT_THAT(refusal_of("a", "UTF-8//IGNORE"), HasSubstr("iconv --list"));
  EXPECT_EQ(models::read_corpus(dir.write("x", "caf\xE9 CAF\xC9 b"), 1, "LATIN1").words.at(0), "café");
}

TEST_F(DataFile, ACharacterMaySpanTwoBlocks) {
  std::string utf8, gb18030 = "a";
  for (int i = 0; i < 70'000; ++i) {
    utf8 += "中";
    gb18030 += "\xD6\xD0";
  }
  EXPECT_TRUE(read_text(utf8) == utf8);
  EXPECT_TRUE(read_text(gb18030, "GB18030") == 'a' + utf8);
}

TEST_F(DataFile, OneStrayByteInAMillionPassesUnlessUtf8WasNamed) {
  const std::string text = "\x92" + std::string(1'000'000, 'a');
  EXPECT_TRUE(read_text(text) == text);
  EXPECT_THAT(refusal_of(text + "\x92"), HasSubstr("--encoding"));
  EXPECT_THAT(refusal_of(text, "UTF-8"), HasSubstr("--encoding"));
}

TEST_F(DataFile, TextAndWiderIdsAreNotTakenForTokens) {
  const auto refusal = [&](const std::string& bytes) {
    return error_of([&] { TokenFile(dir.write("x", bytes), TokenFile::Format::ids); });
  };
  std::string wide;
  for (int id = 0; id < 100; ++id) wide += {static_cast<char>(id), 1, 0, 0};
  EXPECT_THAT(refusal(wide), HasSubstr("holds ids of 32 or 64 bits"));
  EXPECT_THAT(refusal(two_letter_words(100)), HasSubstr("holds text"));
}

TEST_F(DataFile, OneThatChangesDuringTheRunIsAnError) {
  const auto error_after = [&](const std::function<void(const std::string&)>& change) {
    const std::string path = dir.write("x", std::string(10'000, 'a'));
    std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - std::chrono::hours(1));
    const TokenFile file(path, TokenFile::Format::bytes);
    change(path);
    return error_of([&] { file[9000]; });
  };
  EXPECT_THAT(error_after([](const std::string& path) { std::filesystem::resize_file(path, 1); }),
              HasSubstr("/x: has changed during the run: it has become shorter"));
  EXPECT_THAT(error_after([](const std::string& path) { std::fstream(path) << 'b'; }), HasSubstr("was written to"));
  EXPECT_THAT(error_after([](const std::string& path) { std::ofstream(path, std::ios::app) << 'b'; }),
              HasSubstr("has grown"));
  EXPECT_THAT(error_after([&](const std::string& path) { std::filesystem::rename(dir.write("y", "b"), path); }),
              HasSubstr("was replaced"));
}

}  // namespace
}  // namespace paddle_dp::test
