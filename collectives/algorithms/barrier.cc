#include "collectives/core/group.h"

namespace paddle_dp {
namespace {

Call barrier_call() {
  return {.id = {.kind = CallKind::barrier},
          .perform = [](Backend& backend, const Call&, std::byte*, std::byte*) { backend.barrier(); }};
}

}  // namespace

void barrier(const Communicator& world) {
  Call call = barrier_call();
  world.group().run(call);
}

Work start_barrier(const Communicator& world) { return world.group().start(barrier_call()); }

}  // namespace paddle_dp
