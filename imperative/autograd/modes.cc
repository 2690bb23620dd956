#include <utility>

#include <paddle_dp/variable.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

thread_local bool no_grad_active = false;
thread_local std::optional<DType> autocast_type;

}  // namespace

NoGrad::NoGrad(bool enabled) : outer_(std::exchange(no_grad_active, enabled)) {}
NoGrad::~NoGrad() { no_grad_active = outer_; }
bool NoGrad::is_active() { return no_grad_active; }

Autocast::Autocast(std::optional<DType> half) : outer_(autocast_type) {
  require(!half || is_half(*half), "Autocast takes float16 or bfloat16, not {}", half.value_or(float16));
  autocast_type = half;
}
Autocast::~Autocast() { autocast_type = outer_; }
std::optional<DType> Autocast::current() { return autocast_type; }

}  // namespace paddle_dp
