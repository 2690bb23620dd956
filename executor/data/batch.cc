#include <paddle_dp/data.h>

#include "executor/data/upload.h"
#include "runtime/base/check.h"

namespace paddle_dp {

const Tensor& Batch::operator[](std::string_view name) const {
  if (const auto field = fields.find(name); field != fields.end()) return field->second;
  std::string names;
  for (const auto& [other, tensor] : fields) names += fmt::format(" '{}'", other);
  fail("the batch has no field '{}'; it has:{}", name, names);
}

Batch Batch::to(Device device) const { return std::move(Upload({*this}, device).finish()[0]); }

}  // namespace paddle_dp
