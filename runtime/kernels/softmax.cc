#include "runtime/kernels/softmax.h"

#include "runtime/base/check.h"

namespace paddle_dp {

void fail_outside_classes(int64_t label, int64_t classes) {
  fail("cross_entropy: the label {} is outside the {} classes, 0 to {}", label, classes, classes - 1);
}

}  // namespace paddle_dp
