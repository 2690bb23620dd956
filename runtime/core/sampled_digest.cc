#include "runtime/core/sampled_digest.h"

#include "runtime/core/lazy_tensor.h"

namespace paddle_dp {

void add_sampled(Checksum& checksum, int64_t size, int64_t budget,
                 const std::function<std::string(int64_t, int64_t)>& read) {
  checksum.add(std::to_string(size) + ':');
  const int64_t block = std::min<int64_t>(budget / 2, 256 << 10);
  if (size <= budget) {
    for (int64_t offset = 0; offset < size; offset += block) checksum.add(read(offset, std::min(block, size - offset)));
    return;
  }
  const int64_t gaps = budget / block - 1;
  for (int64_t i = 0; i < gaps; ++i) checksum.add(read((size - block) / gaps * i, block));
  checksum.add(read(size - block, block));
}

void add_sampled(Checksum& checksum, const Tensor& tensor, int64_t budget) {
  const Tensor values = peek(tensor);
  const Tensor bytes = Tensor::wrap(values.address(), {tensor.bytes()}, uint8, tensor.device());
  add_sampled(checksum, bytes.numel(), budget, [&](int64_t offset, int64_t length) {
    const Tensor block = bytes.slice(0, offset, length).to(cpu);
    return std::string(block.data<char>(), length);
  });
}

}  // namespace paddle_dp
