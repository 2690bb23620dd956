// The format: a little-endian 64-bit length, that much JSON, then the tensors' bytes without gaps.
#include <bit>

#include <nlohmann/json.hpp>
#include <paddle_dp/safetensors.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/lazy_tensor.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t longest_header = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::array<std::pair<std::string_view, DType>, 8> stored_types{{{"F16", float16},
                                                                          {"BF16", bfloat16},
                                                                          {"F32", float32},
                                                                          {"F64", float64},
                                                                          {"U8", uint8},
                                                                          {"I32", int32},
                                                                          {"I64", int64},
                                                                          {"BOOL", uint8}}};

struct StoredTensor {
  std::string name;
  DType dtype;
  Shape shape;
  std::array<int64_t, 2> range;  // Of bytes, counted from the end of the header.
};

StoredTensor parse_entry(const std::string& name, const nlohmann::json& entry) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(stored_types, type_name, [](const auto& pair) { return pair.first; });
  require(type != stored_types.end(), "the tensor '{}' has the type {}, which is not supported", name, type_name);
  StoredTensor stored{name, type->second, Shape(entry.at("shape").get<std::vector<int64_t>>()),
                      entry.at("data_offsets").get<std::array<int64_t, 2>>()};
  const int64_t needed = Tensor::wrap(nullptr, stored.shape, stored.dtype).bytes();
  require(stored.range[0] >= 0 && stored.range[1] >= stored.range[0] && stored.range[1] - stored.range[0] == needed,
          "the tensor '{}' of shape {} needs {} bytes, but is given those from {} to {}", name, stored.shape, needed,
          stored.range[0], stored.range[1]);
  return stored;
}

nlohmann::json read_header(StoredFileReader& file) {
  int64_t bytes_left = file.bytes_left();
  uint64_t length = 0;
  char first = 0;
  require(bytes_left > static_cast<int64_t>(sizeof length), "has only {} bytes, too few for a safetensors file",
          bytes_left);
  file.read(&length, sizeof length);
  file.read(&first, 1);
  bytes_left -= sizeof length;
  require(first == '{' && length > 0, "is not a safetensors file");
  require(length <= static_cast<uint64_t>(bytes_left), "is cut off: its header claims {} bytes, but only {} follow",
          length, bytes_left);
  require(length <= longest_header, "has a header of {} bytes, and the limit is {}", length, longest_header);
  std::string text(length, first);
  file.read(text.data() + 1, std::ssize(text) - 1);
  return nlohmann::json::parse(text);
}

SafetensorsIndex read_index(StoredFileReader& file) {
  SafetensorsIndex index;
  std::vector<StoredTensor> entries;
  const nlohmann::json header = read_header(file);
  const int64_t bytes_left = file.bytes_left();
  for (const auto& [name, entry] : header.items()) {
    if (name != metadata_key) {
      entries.push_back(parse_entry(name, entry));
    } else if (!entry.is_null()) {
      entry.get_to(index.metadata);
    }
  }

  std::ranges::sort(entries, {}, &StoredTensor::range);
  int64_t end = 0;
  for (const StoredTensor& entry : entries) {
    require(entry.range[0] == end, "the tensor '{}' starts at byte {}, not {}", entry.name, entry.range[0], end);
    end = entry.range[1];
  }
  require(end <= bytes_left, "is cut off: its header claims {} bytes of tensors, but only {} follow", end, bytes_left);
  require(end == bytes_left, "has {} bytes after its last tensor", bytes_left - end);

  for (const StoredTensor& entry : entries) index.entries.push_back({entry.name, entry.dtype, entry.shape});
  return index;
}

}  // namespace

SafetensorsIndex read_safetensors_index(StoredFileReader& file) try {
  return read_index(file);
} catch (const nlohmann::json::exception& error) {
  fail<FileError>("{}: has a damaged safetensors header: {:.200}", file.path(), error.what());
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", file.path(), error.what());
}

Safetensors read_safetensors(StoredFileReader& file) {
  SafetensorsIndex index = read_safetensors_index(file);
  Safetensors contents{.metadata = std::move(index.metadata)};
  for (const SafetensorsIndex::Entry& entry : index.entries) {
    const Tensor& tensor = contents.tensors[entry.name] = Tensor::empty(entry.shape, entry.dtype);
    file.read(tensor.address(), tensor.bytes());
  }
  return contents;
}

SafetensorsLayout lay_out_safetensors(const Safetensors& contents) {
  // The widest types come first, so that every tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> tensors(contents.tensors.begin(), contents.tensors.end());
  std::ranges::stable_sort(tensors, std::greater{}, [](const auto& entry) { return size_of(entry.second.dtype()); });
  nlohmann::json header = nlohmann::json::object();
  if (!contents.metadata.empty()) header[metadata_key] = contents.metadata;
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    require(tensor && !is_storage_only(tensor.dtype()) && name != metadata_key,
            "save_safetensors: cannot store {} under the name '{}'", tensor, name);
    const auto* type = std::ranges::find(stored_types, tensor.dtype(), [](const auto& pair) { return pair.second; });
    header[name] = {{"dtype", type->first},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  SafetensorsLayout layout{std::string(reinterpret_cast<const char*>(&length), sizeof length) + text};
  for (const auto& [name, tensor] : tensors) {
    layout.tensors.push_back(tensor);
    layout.names.push_back(name);
  }
  return layout;
}

void write_safetensors(const std::function<void(std::string_view)>& write, const Safetensors& contents) {
  const SafetensorsLayout layout = lay_out_safetensors(contents);
  write(layout.header);
  for (const Tensor& tensor : layout.tensors) {
    const Tensor host = peek(tensor).contiguous().to(cpu);
    write({host.data<char>(), static_cast<size_t>(host.bytes())});
  }
}

Safetensors load_safetensors(const std::filesystem::path& path, const std::optional<EncryptionKey>& key) {
  StoredFileReader file(path, key);
  return read_safetensors(file);
}

void save_safetensors(const std::filesystem::path& path, const Safetensors& contents,
                      const std::optional<EncryptionKey>& key) {
  StoredFileWriter file(path, key);
  write_safetensors(file, contents);
  file.commit();
}

}  // namespace paddle_dp
