#include "runtime/kernels/gru.h"

#include "runtime/kernels/samples/collection.h"

namespace paddle_dp::samples {

void add_gru_samples(Collection& all) {
  for (const DType dtype : {float32, float64}) {
    const auto gates = [&] { return all.random({9, 3 * 37}, dtype); };
    const auto units = [&] { return all.random({9, 37}, dtype); };
    all.add(GruCell{gates(), gates()[0], units(), gates(), units(), units()});
    all.add(GruCellGradient{gates(), units(), units(), units(), units(), units(), gates(), gates()});
  }
}

}  // namespace paddle_dp::samples
