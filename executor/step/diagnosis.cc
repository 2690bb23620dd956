#include "executor/step/diagnosis.h"

#include <cmath>

#include <fmt/format.h>

#include "executor/state/agreement.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

std::string non_finite_input(std::span<const Batch> parts) {
  for (const Batch& part : parts) {
    for (const auto& [name, field] : part.fields) {
      if (!is_finite(field)) return fmt::format("the batch's field '{}' was not finite", name);
    }
  }
  return "";
}

}  // namespace

bool has_non_finite_gradient(const std::deque<SyncedParameter>& parameters) {
  return std::ranges::any_of(parameters, [](const SyncedParameter& parameter) {
    return parameter.own_form() != GradientForm::absent &&
           !is_finite(autograd::stored_values(parameter.variable.gradient()));
  });
}

std::string place_of_origin(const Communicator& world, const OwnEvidence& evidence) {
  for (const std::string& sign :
       {non_finite_input(evidence.parts),
        std::isfinite(evidence.loss)
            ? ""
            : fmt::format("the loss was {}", std::isnan(evidence.loss) ? "NaN" : fmt::to_string(evidence.loss)),
        std::string(evidence.has_bad_gradient ? "the loss was finite but a gradient was not" : "")}) {
    const std::vector<int64_t> have_seen = number_of_each_rank(world, sign.empty() ? 0 : 1);
    const int64_t others = std::ranges::count(have_seen, 1) - 1;
    if (others < 0) continue;
    const auto first = static_cast<int>(std::ranges::find(have_seen, 1) - have_seen.begin());
    return fmt::format("on rank {}{}, where {}", first, others > 0 ? fmt::format(" and {} more", others) : "",
                       text_of_rank(world, sign, first));
  }
  return "";
}

}  // namespace paddle_dp
