#include "tests/collectives/worlds.h"

#include "tests/support/ranks.h"

namespace paddle_dp::test {

void for_each_world(const std::function<void(const Communicator&)>& body) {
  for (int size = 1; size <= 5; ++size) run_ranks(size, body);
}

}  // namespace paddle_dp::test
