#include <paddle_dp/data.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/safetensors.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/sampled_digest.h"

namespace paddle_dp {

TensorDataset::TensorDataset(NamedTensors tensors) : tensors_(std::move(tensors)) {
  require(!tensors_.empty(), "a TensorDataset needs at least one tensor");
  const auto& [first_name, first] = *tensors_.begin();
  for (auto& [name, tensor] : tensors_) {
    require(tensor.rank() > 0 && tensor.size(0) == first.size(0),
            "a dataset's tensors must agree on their first axis, but '{}' is {} and '{}' is {}", first_name,
            first.shape(), name, tensor.shape());
    tensor = tensor.contiguous();
  }
}

TensorDataset TensorDataset::load(const std::filesystem::path& path) try {
  return TensorDataset(load_safetensors(path).tensors);
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", path.string(), error.what());
}

int64_t TensorDataset::size() const { return tensors_.begin()->second.size(0); }

NamedTensors TensorDataset::load(const LoadRequest& request) const {
  const Tensor ids = Tensor::from(std::vector(request.ids.begin(), request.ids.end()));
  NamedTensors fields;
  for (const auto& [name, tensor] : tensors_) fields[name] = embedding(tensor, ids).value();
  return fields;
}

std::string TensorDataset::fingerprint() const {
  Checksum checksum;
  for (const auto& [name, tensor] : tensors_) {
    checksum.add(name);
    add_sampled(checksum, tensor);
  }
  return fmt::format("{:016x}", checksum.value());
}

}  // namespace paddle_dp
