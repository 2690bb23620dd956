#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/sharding.h>

namespace paddle_dp {

/// Collective: rank 0 runs `action` inside `with_weights`. If that throws, all ranks throw a `FileError`.
void with_weights_on_first_rank(const Communicator& world, const nn::Module& model,
                                const std::function<void()>& action);

}  // namespace paddle_dp
