#pragma once

#include <paddle_dp/module.h>
#include <paddle_dp/ops/convolution.h>
#include <paddle_dp/random.h>

/// @file
/// Convolutions as layers.

namespace paddle_dp::nn {

template <class Size>
struct ConvLayerOptions {
  Size stride = 1;
  Size padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  Activation activation = Activation::none;
};
using Conv2dLayerOptions = ConvLayerOptions<Size2d>;

template <class Size>
class Conv : public Module {
 public:
  Conv(int64_t inputs, int64_t outputs, Size window, Generator& rng, const ConvLayerOptions<Size>& options = {});
  Variable operator()(const Variable& x) const;

  Variable weight, bias;

 private:
  ConvOptions<Size> options_;
};
struct Conv1d : Conv<int64_t> {
  using Conv::Conv;
};
struct Conv2d : Conv<Size2d> {
  using Conv::Conv;
};
struct Conv3d : Conv<Size3d> {
  using Conv::Conv;
};

template <class Size>
struct ConvTransposeLayerOptions {
  Size stride = 1;
  Size padding = 0;
  Size output_padding = 0;
  Size dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

template <class Size>
class ConvTranspose : public Module {
 public:
  ConvTranspose(int64_t inputs, int64_t outputs, Size window, Generator& rng,
                const ConvTransposeLayerOptions<Size>& options = {});
  Variable operator()(const Variable& x) const;

  Variable weight, bias;

 private:
  ConvTransposeOptions<Size> options_;
};
struct ConvTranspose1d : ConvTranspose<int64_t> {
  using ConvTranspose::ConvTranspose;
};
struct ConvTranspose2d : ConvTranspose<Size2d> {
  using ConvTranspose::ConvTranspose;
};
struct ConvTranspose3d : ConvTranspose<Size3d> {
  using ConvTranspose::ConvTranspose;
};

}  // namespace paddle_dp::nn
