#include "models/datasets/signatures.h"

#include <algorithm>
#include <array>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

using namespace std::string_view_literals;

bool holds_at(std::string_view start, size_t offset, std::string_view bytes) {
  return start.size() >= offset && start.substr(offset).starts_with(bytes);
}

struct UnreadFormat {
  std::string_view signature;
  const char* name;
  const char* advice;
  size_t offset = 0;
  // Text could start like this too, so the signature counts only among control characters.
  bool is_a_word = false;
};

constexpr const char* unpack = "unpack it, and give the files inside";
constexpr const char* recompress = "unpack it, or compress it with gzip, zstd, bzip2 or xz";
constexpr const char* export_table = "export it as CSV or plain text";
constexpr const char* export_array = "write its contents as CSV, plain text, IDX or bare uint16 ids";

// A file of token ids may start with any bytes, so no signature is so short that one is likely to match it.
constexpr auto unread_formats = std::to_array<UnreadFormat>({
    {"PK\3\4", "a zip archive (as .xlsx, .docx, .npz and PyTorch's files are too)",
     "unpack it, or export it as CSV or plain text"},
    {"PK\5\6", "an empty zip archive", unpack},
    {"ustar\0"sv, "a tar archive", unpack, 257},
    {"ustar  \0"sv, "a tar archive", unpack, 257},
    {"7z\xBC\xAF\x27\x1C", "a 7z archive", unpack},
    {"Rar!\x1A\x07", "a RAR archive", unpack},
    {"\x04\x22\x4D\x18", "compressed with LZ4", recompress},
    {"\x02\x21\x4C\x18", "compressed with LZ4", recompress},
    {"LZIP\1", "compressed with lzip", recompress},
    {"\x89LZO", "compressed with lzop", recompress},
    {"\x5D\0\0\x80\0"sv, "compressed with LZMA", recompress},
    {"\x1F\x9D\x90", "compressed with compress (.Z)", recompress},
    {"\xFF\6\0\0sNaPpY"sv, "compressed with Snappy", recompress},
    {"PAR1", "a Parquet file", export_table, 0, true},
    {"ORC", "an ORC file", export_table, 0, true},
    {"ARROW1\0"sv, "an Arrow or Feather file", export_table},
    {"FEA1\0"sv, "an Arrow or Feather file", export_table},
    {"Obj\1", "an Avro file", export_table},
    {"SQLite format 3\0"sv, "an SQLite database", export_table},
    {"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", "an Excel or Word file (.xls, .doc)", export_table},
    {"%PDF-", "a PDF document", export_table},
    {"{\\rtf1", "an RTF document", export_table},
    {"\x93NUMPY", "a NumPy file", export_array},
    {"\x89HDF\r\n", "an HDF5 file", export_array},
    {"\0\0\0\0{\""sv, "a safetensors file", export_array, 4},
    {"version https://git-lfs.github.com/spec/", "a Git LFS pointer", "fetch the file itself with git lfs pull"},
    {"/annex/objects/", "a git-annex pointer", "fetch the file itself with git annex get"},
});

// After the protocol's number comes a frame with a 64-bit length or, before protocol 4, the first object.
bool is_pickle(std::string_view start) {
  if (start.starts_with("\x80\4\x95") || start.starts_with("\x80\5\x95")) return holds_at(start, 7, "\0\0\0\0"sv);
  if (!start.starts_with("\x80\2") && !start.starts_with("\x80\3")) return false;
  constexpr std::array objects{"]q\0"sv, "}q\0"sv, "cnumpy"sv, "cpandas"sv, "ccollections"sv, "\x8A\x0Al\xFC"sv};
  return std::ranges::any_of(objects, [&](std::string_view object) { return holds_at(start, 2, object); });
}

// Hugging Face's datasets are stored so: a marker, the length of the schema, and the offset of its root.
bool is_arrow_stream(std::string_view start) {
  return start.starts_with("\xFF\xFF\xFF\xFF") && holds_at(start, 9, "\0\0\0"sv);
}

}  // namespace

std::string_view compression_of(std::string_view start) {
  if (start.starts_with("\x1F\x8B\x08")) return "gzip";
  const bool is_skippable_frame = holds_at(start, 1, "\x2A\x4D\x18") && (start[0] & 0xF0) == 0x50;  // As from pzstd.
  if (start.starts_with("\x28\xB5\x2F\xFD") || is_skippable_frame) return "zstd";
  if (start.starts_with("BZh") && (holds_at(start, 4, "1AY&SY") || holds_at(start, 4, "\x17rE8P\x90"))) return "bzip2";
  return start.starts_with("\3757zXZ\0"sv) ? "xz" : "";
}

void refuse_unread_formats(std::string_view start, const std::string& path) {
  const auto refuse_if = [&](bool matches, const char* name, const char* advice) {
    require<FileError>(!matches, "{}: is {}, which is not read; {}", path, name, advice);
  };
  const bool is_binary = std::ranges::any_of(start, [](unsigned char byte) { return byte < '\t'; });
  for (const UnreadFormat& format : unread_formats) {
    refuse_if(holds_at(start, format.offset, format.signature) && (is_binary || !format.is_a_word), format.name,
              format.advice);
  }
  refuse_if(is_pickle(start), "a Python pickle", export_array);
  refuse_if(is_arrow_stream(start), "an Arrow stream", export_table);
}

}  // namespace paddle_dp::models
