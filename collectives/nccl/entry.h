#pragma once

#include "collectives/core/card_backend.h"

// What the module `nccl` exports.
extern "C" {

/// The caller owns the result.
paddle_dp::CardBackend* paddle_dp_nccl_backend(const paddle_dp::CardSetup& setup);

/// Of the library that has been loaded: 22809 for 2.28.9.
int paddle_dp_nccl_version();
}
