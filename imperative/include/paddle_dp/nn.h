#pragma once

#include <paddle_dp/loss.h>
#include <paddle_dp/module.h>
#include <paddle_dp/nn/convolution.h>
#include <paddle_dp/nn/dropout.h>
#include <paddle_dp/nn/embedding.h>
#include <paddle_dp/nn/linear.h>
#include <paddle_dp/nn/normalization.h>
#include <paddle_dp/nn/op_layers.h>
#include <paddle_dp/nn/sequential.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

/// @file
/// All the layers but those of `sequence.h`. Their parameters have PyTorch's names, shapes and initial distributions.
