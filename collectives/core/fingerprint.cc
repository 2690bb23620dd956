#include "collectives/core/fingerprint.h"

#include <array>

#include "runtime/core/format.h"

namespace paddle_dp {

std::string name_of(const Fingerprint& call) { return fmt::format("{} #{}", name_of(call.kind).data(), call.sequence); }

std::string to_string(const Fingerprint& call) {
  using enum CallKind;
  constexpr std::array ops{"sum", "mean", "min", "max", "product"};
  std::string text = name_of(call);
  if (call.kind == barrier || call.kind == split) return text;
  text += fmt::format(" of {}{} {}", call.count_is_of_a_row ? "rows of " : "", call.count, call.dtype);
  if (call.kind == broadcast || call.kind == sparse_broadcast) text += fmt::format(" from root {}", call.root);
  if (call.kind == all_reduce || call.kind == reduce_scatter || call.kind == sparse_all_reduce) {
    text += fmt::format(" ({})", ops.at(static_cast<size_t>(call.op)));
  }
  if (call.lengths != 0) text += fmt::format(" in parts whose lengths hash to {:08x}", call.lengths);
  if (call.on_card) text += " on a card";
  return text;
}

}  // namespace paddle_dp
