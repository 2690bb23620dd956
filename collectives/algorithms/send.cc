#include "collectives/core/group.h"
#include "collectives/messages/messenger.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

Work start_message(CallKind kind, const Communicator& world, const Tensor& tensor, int peer, int tag) {
  const std::string_view name = traits_of(kind).name.data();
  require_tensor(name, tensor);
  if (kind == CallKind::receive) require_writable(name, tensor);
  require((peer >= 0 && peer < world.size()) || (peer == any_source && kind == CallKind::receive),
          "{}: the peer is {}, but the ranks are 0 to {}", name, peer, world.size() - 1);
  Messenger& messenger = world.group().messenger();
  const std::shared_ptr<Completion> completion = world.group().new_completion();
  messenger.post(kind, tensor, peer, tag, completion);
  return Work(std::make_shared<Work::Pending>(completion));
}

}  // namespace

Work start_send(const Communicator& world, const Tensor& tensor, int destination, int tag) {
  return start_message(CallKind::send, world, tensor, destination, tag);
}

Work start_receive(const Communicator& world, const Tensor& tensor, int source, int tag) {
  return start_message(CallKind::receive, world, tensor, source, tag);
}

void send(const Communicator& world, const Tensor& tensor, int destination, int tag) {
  start_send(world, tensor, destination, tag).wait();
}

int receive(const Communicator& world, const Tensor& tensor, int source, int tag) {
  const Work work = start_receive(world, tensor, source, tag);
  work.wait();
  return work.source();
}

}  // namespace paddle_dp
