#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>
#include <paddle_dp/counters.h>

namespace paddle_dp {

std::string counters_as_json(const Communicator& world) {
  nlohmann::json own = StatRegistry<int64_t>::instance().publish();
  own.update(StatRegistry<double>::instance().publish());
  const std::string text = (world.rank() == 0 ? "[" : ",") +
                           own.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
                           (world.rank() == world.size() - 1 ? "]" : "");
  const Tensor all = all_gather(world, Tensor::from(std::vector<uint8_t>(text.begin(), text.end())));
  return {static_cast<const char*>(all.address()), static_cast<size_t>(all.bytes())};
}

}  // namespace paddle_dp
