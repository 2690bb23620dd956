#pragma once

#include <array>
#include <vector>

#include <paddle_dp/kernel.h>

#include "runtime/kernels/update_rules.h"

namespace paddle_dp {

/// One parameter's part of an update. Its tensors are contiguous, and all float32 or all float64.
template <class Rule>
struct UpdateTarget {
  Rule rule;
  rule::Preparation preparation;
  Tensor weight;
  std::array<Tensor, Rule::states> state;
  Tensor gradient;
  /// If defined, `weight` and `state` are tables, and `gradient` has only these rows: valid, distinct and ascending.
  /// Unless `every_row` is set, the rows of `weight` may then have gaps between them.
  Tensor rows;
  /// Whether the other rows are updated too, with a gradient of zero.
  bool every_row = false;
};

/// Unscales, clips and applies the gradients of many parameters, in one pass over each.
template <class Rule>
struct Update {
  static constexpr std::string_view name = Rule::name;
  std::vector<UpdateTarget<Rule>> targets;

  static void tensors(auto& self, auto&& reads, auto&& writes) {
    for (auto& target : self.targets) {
      reads(target.gradient), reads(target.rows), writes(target.weight);
      for (auto& state : target.state) writes(state);
    }
  }
};

}  // namespace paddle_dp
