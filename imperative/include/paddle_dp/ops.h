#pragma once

#include <paddle_dp/ops/activations.h>
#include <paddle_dp/ops/arithmetic.h>
#include <paddle_dp/ops/attention.h>
#include <paddle_dp/ops/comparisons.h>
#include <paddle_dp/ops/convolution.h>
#include <paddle_dp/ops/embedding.h>
#include <paddle_dp/ops/images.h>
#include <paddle_dp/ops/indexing.h>
#include <paddle_dp/ops/normalization.h>
#include <paddle_dp/ops/products.h>
#include <paddle_dp/ops/reductions.h>
#include <paddle_dp/ops/shapes.h>

/// @file
/// All the differentiable ops. They take tensors too, as constants. Shapes broadcast as in NumPy, mixed types give the
/// wider one, and an axis may count from the end. A misfit throws `InvalidArgument` with the op and the shapes.
