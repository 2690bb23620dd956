#include "runtime/base/utf8.h"

#include <nlohmann/json.hpp>

namespace paddle_dp {

std::string valid_utf8(std::string_view text) {
  return nlohmann::json::parse(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace paddle_dp
