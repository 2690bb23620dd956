#pragma once

#include "collectives/rendezvous/identity.h"
#include "collectives/rendezvous/invitation.h"
#include "runtime/base/settings.h"

namespace paddle_dp::rendezvous {

/// A relay through the key-value store of MPICH's mpiexec, or of any other launcher that speaks version 1 of the
/// Process Management Interface on `identity.pmi_socket`. It needs no MPI library, and throws `Error` after `timeout`.
Relay pmi_relay(const Identity& identity, Seconds timeout);

}  // namespace paddle_dp::rendezvous
