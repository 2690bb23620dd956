#pragma once

#include <memory>

#include <mpi.h>

#include "collectives/hosts/engine.h"

namespace paddle_dp {

std::string mpi_error_text(int code);

/// Whether an exchange was given up. Its requests cannot be withdrawn, so finalising MPI could then wait for ever.
bool mpi_is_broken();

/// `communicator` outlives the result.
std::unique_ptr<Links> make_mpi_links(MPI_Comm communicator, int host_count);

}  // namespace paddle_dp
