#include "runtime/core/deferred_file.h"

#include <mutex>

#include "runtime/base/check.h"
#include "runtime/core/deferred.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

struct OpenWeights {
  OpenWeights(const std::filesystem::path& path, const std::optional<EncryptionKey>& key) : file(path, key) {}

  Tensor read(int64_t position, int64_t count, DType dtype) {
    const std::scoped_lock lock(mutex);
    Tensor values = Tensor::empty({count}, dtype);
    file.seek(position);
    file.read(values.address(), values.bytes());
    require<FileError>(file.modification_time() == modified, "{}: has changed while it was being read", file.path());
    return values;
  }

  StoredFileReader file;
  const int64_t modified = file.modification_time();
  std::mutex mutex;
};

}  // namespace

Safetensors defer_safetensors(const std::filesystem::path& path, const std::optional<EncryptionKey>& key) {
  const auto weights = std::make_shared<OpenWeights>(path, key);
  SafetensorsIndex index = read_safetensors_index(weights->file);
  Safetensors contents{.metadata = std::move(index.metadata)};
  int64_t position = weights->file.position();
  for (const auto& [name, dtype, shape] : index.entries) {
    const auto read = [weights, position, type = dtype](Range elements) {
      return weights->read(position + elements.first * size_of(type), elements.length, type);
    };
    contents.tensors[name] =
        shape.rank() >= 2 ? deferred_tensor(shape, dtype, {read}) : read({0, shape.numel()}).reshape(shape);
    position += shape.numel() * size_of(dtype);
  }
  return contents;
}

}  // namespace paddle_dp
