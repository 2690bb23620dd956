#include "models/text/json.h"

namespace paddle_dp {
namespace {

void require_shallow(const Json& value, int depth) {
  constexpr int deepest = 32;
  require(depth <= deepest, "is nested more than {} levels deep", deepest);
  if (!value.is_structured()) return;
  for (const Json& part : value) require_shallow(part, depth + 1);
}

}  // namespace

Json parse_json_object(std::string_view text) {
  require(!text.starts_with("version https://git-lfs"), "is a Git LFS pointer; fetch the file with `git lfs pull`");
  Json value = Json::parse(text);
  require(value.is_object(), "is not a JSON object");
  require_shallow(value, 0);
  return value;
}

const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

int64_t whole_number(const Json& value) {
  require(value.is_number_integer(), "has {} in the place of a whole number", shown_json(value));
  return value.get<int64_t>();
}

std::string shown_json(const Json& value) {
  return value.is_primitive() ? fmt::format("{:.80}", value.dump()) : value.type_name();
}

}  // namespace paddle_dp
