#include "runtime/kernels/rows.h"

#include "runtime/kernels/samples/collection.h"
#include "runtime/kernels/select.h"

namespace paddle_dp::samples {
namespace {

void trim_to_groups(std::vector<Tensor>& outputs) {
  const int64_t groups = std::clamp<int64_t>(outputs[3].values<int64_t>()[0], 0, outputs[1].numel());
  outputs[1] = outputs[1].slice(0, 0, groups);
}

}  // namespace

void add_rows_samples(Collection& all) {
  const Tensor distinct = Tensor::from<int64_t>({49, 0, 7, 8});
  for (const DType dtype : {float32, float16, int64, uint8}) {
    for (const int64_t width : {0, 1, 3, 64}) {
      const auto table = [&](int64_t height) { return all.random({height, width}, dtype, 0, 100); };
      all.add(GatherRows{table(50), all.indices(300, 50), table(300)});
      all.add(ScatterRows{table(4), distinct, table(50)});
    }
  }

  for (const DType dtype : floating_types)
    all.add(AddToRows{all.random({4, 300}, dtype), distinct, Tensor::from<int64_t>({3}), all.random({50, 300}, dtype)});

  const Tensor offsets = Tensor::from<int64_t>({0, 0, 1, 90, 90, 100});
  for (const DType dtype : floating_types) {
    for (const Tensor& weights : {Tensor(), all.random({100}, wide_type(dtype))}) {
      all.add(SumRows{all.random({50, 70}, dtype), all.indices(100, 50), offsets, weights, all.random({5, 70}, dtype)});
    }
  }
  const Tensor long_groups = Tensor::from<int64_t>({0, 3, 700, 701, 1000});
  for (const DType dtype : {float32, bfloat16, int64})
    all.add(SumRows{all.random({50, 16}, dtype), all.indices(1000, 50), long_groups, {}, all.random({4, 16}, dtype)});
  for (const DType dtype : {float32, float64}) {
    for (const int64_t width : {0, 5, 128})
      all.add(DotRows{all.random({50, width}, dtype), all.indices(42, 50), all.random({7, width}, dtype),
                      all.random({7, 6}, dtype)});
  }
  const Tensor many_ties = all.random({5000}, int64, -9, 9).to(float32);
  for (const int64_t wanted : {0, 1, 70, 5000}) {
    for (const Tensor& values : {all.random({5000}, float32), many_ties})
      all.add(SelectLargest{values, all.indices(wanted, 9)}, 0);
  }
  all.add(GroupOfPosition{offsets.slice(0, 0, 5), all.indices(100, 9)});

  for (const auto& [length, height] :
       {std::pair<int64_t, int64_t>{0, 5}, {7, 1}, {300, 64}, {30000, 5000}, {900, 1LL << 40}}) {
    all.add(GroupRows{all.indices(length, height), height, all.indices(length, 9), all.indices(length, 9),
                      all.indices(length + 1, 9), all.indices(1, 9)},
            0, trim_to_groups);
  }
}

}  // namespace paddle_dp::samples
