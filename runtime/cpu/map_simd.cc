#include <utility>

#include "runtime/cpu/fused_map.h"
#include "runtime/cpu/map_driver.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/cpu/transpose.h"
#include "runtime/kernels/map.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/map_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {

template <class Function, class T, class... Inputs>
void apply_to_arrays(const Function function, T* output, int64_t count, const Inputs*... inputs) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) output[i] = function.template apply<T>(inputs[i]...);
}

template <class Function, class T, size_t... Input>
void map_loop(const void* function, [[maybe_unused]] const void* const* inputs, void* output, int64_t count) {
  apply_to_arrays(*static_cast<const Function*>(function), static_cast<T*>(output), count,
                  static_cast<const T*>(inputs[Input])...);
}

template <class Function, size_t... Input>
MapLoop loop_for(DType compute_type, std::index_sequence<Input...> /*inputs*/) {
  if constexpr (Function::Takes::takes_integers) {
    if (compute_type == int64) return map_loop<Function, int64_t, Input...>;
  }
  return compute_type == float64 ? map_loop<Function, double, Input...> : map_loop<Function, float, Input...>;
}

template <class Function>
void map_kernel(const Map<Function>& op, const Stream& /*stream*/) {
  if constexpr (std::is_same_v<Function, fn::Identity>) {
    if (try_transposing_copy(op.inputs[0], op.output)) return;
  }
  const DType type = op.compute_type();
  run_map(loop_for<Function>(type, std::make_index_sequence<Function::Takes::arity>{}), &op.function, type, op.inputs,
          op.output);
}

template <class... Function>
void fused_map_kernel(const FusedMap& op, const Stream& /*stream*/) {
  static const std::array loops{loop_for<Function>(float32, std::make_index_sequence<Function::Takes::arity>{})...};
  run_fused_map(op, loops);
}

template <class... Function>
void register_maps(const std::tuple<Function...>& /*functions*/) {
  KernelRegistration(DeviceKind::cpu, Kernel<FusedMap>{fused_map_kernel<Function...>});
  (KernelRegistration(DeviceKind::cpu, map_kernel<Function>), ...);
}

void register_map_kernels() { register_maps(fn::All{}); }

}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_map_kernels)
#endif
