#include "collectives/messages/door.h"

#include "collectives/core/message.h"
#include "runtime/base/check.h"

namespace paddle_dp {

Door Doors::reserve(const std::string& bind_address) {
  Door door{random_id(), rendezvous::SocketAddress::of({bind_address, 0})};
  own = FileDescriptor(socket(door.address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(own.get(), door.address.get(), door.address.length) != 0 ||
      getsockname(own.get(), door.address.get(), &door.address.length) != 0) {
    fail_with_errno("cannot reserve a port at {} for messages", bind_address);
  }
  return door;
}

}  // namespace paddle_dp
