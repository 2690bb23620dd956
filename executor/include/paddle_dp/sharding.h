#pragma once

#include <functional>

#include <paddle_dp/module.h>

/// @file
/// Using a model whose parameters a `DataParallel` has sharded; see `DataParallelOptions::shard_parameters`.

namespace paddle_dp {

/// Collective: runs `action`, in which the model's weights can be read, as they can in a step, `evaluate` and
/// `predict`. They are gathered a block at a time. The ranks may do different things, or nothing: one may save or
/// generate alone, while the others give it their slices. So `action` must make no collective of its own. For a model
/// that is not sharded, this only calls `action`.
void with_weights(const nn::Module& model, const std::function<void()>& action);

}  // namespace paddle_dp
