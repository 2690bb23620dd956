#include "collectives/core/fingerprint.h"

#include <array>

#include "runtime/core/format.h"

namespace paddle_dp {

std::string name_of(const Fingerprint& call) {
  return fmt::format("{} #{}", traits_of(call.kind).name.data(), call.sequence);
}

std::string to_string(const Fingerprint& call) {
  constexpr std::array ops{"sum", "mean", "min", "max", "product", "bitwise and", "bitwise or", "bitwise xor"};
  const CallTraits& traits = traits_of(call.kind);
  std::string text = name_of(call);
  if (!traits.has_tensor) return text;
  text += call.count_is_of_a_row ? " of rows of" : " of";
  if (traits.has_count) text += fmt::format(" {}", call.count);
  text += fmt::format(" {}", call.dtype);
  if (traits.root_is != nullptr) text += fmt::format(" {} root {}", traits.root_is, call.root);
  if (traits.has_op) text += fmt::format(" ({})", ops.at(static_cast<size_t>(call.op)));
  if (call.lengths != 0) text += fmt::format(" in parts whose lengths hash to {:08x}", call.lengths);
  if (call.on_card) text += " on a card";
  return text;
}

}  // namespace paddle_dp
