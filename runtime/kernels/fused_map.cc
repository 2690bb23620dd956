#include "runtime/kernels/fused_map.h"

#include <typeindex>

namespace paddle_dp {
namespace {

template <class... Function>
std::vector<std::type_index> types_of_maps(const std::tuple<Function...>& /*functions*/) {
  static_assert(((sizeof(Function) <= sizeof FusedMap::Step::settings) && ...));
  static_assert(((Function::Takes::arity <= std::extent_v<decltype(FusedMap::Step::arguments)>)&&...));
  return {typeid(Map<Function>)...};
}

}  // namespace

std::optional<int> function_of_map(const std::type_info& primitive) {
  static const std::vector<std::type_index> types = types_of_maps(fn::All{});
  const auto found = std::ranges::find(types, std::type_index(primitive));
  return found != types.end() ? std::optional(static_cast<int>(found - types.begin())) : std::nullopt;
}

}  // namespace paddle_dp
