#pragma once

#include <gmock/gmock.h>
#include <paddle_dp/random.h>

#include "runtime/capture/recordings.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp::test {

/// Runs a random list of kernels on `input` and `state`: chains of maps in three types, writes in place and to slices,
/// scalars, sums, constants from the host, and a call of the host in between. Returns its last tensor.
inline Tensor run_random_program(const std::vector<int64_t>& choices, const Tensor& input, const Tensor& state) {
  const Device device = state.device();
  const Shape& shape = state.shape();
  std::vector<Tensor> values{input.to(device), state};
  for (size_t at = 0; at + 3 < choices.size(); at += 4) {
    const Tensor a = values[values.size() - 1 - choices[at] % 2];
    const Tensor b = values[choices[at + 1] % values.size()];
    const Tensor own =
        Tensor::empty(shape, std::array{float32, float32, float16, bfloat16}[choices[at + 2] % 4], device);
    switch (choices[at + 3] % 12) {
      case 0:
        launch(Map<fn::Affine>{{0.5, 0.25}, {a}, own});
        break;
      case 1:
        launch(Map<fn::Multiply>{{}, {a, Tensor::full({}, 0.75, float32, device).broadcast_to(shape)}, own});
        break;
      case 2:
        launch(Map<fn::Subtract>{{}, {a, b.transpose(0, 1)}, own});
        break;
      case 3:
        launch(Map<fn::Add>{{}, {a, state[1].slice(0, 2, 1).broadcast_to(shape)}, own});
        break;
      case 4:
        launch(Map<fn::Tanh>{{}, {a}, state}), own.copy_from(b);
        break;
      case 5:
        launch(Map<fn::Tanh>{{}, {a}, own}), launch(Map<fn::Abs>{{}, {own[0]}, own[1]});
        break;
      case 6:
        launch(Map<fn::Tanh>{{}, {a}, own}), launch(Map<fn::Add>{{}, {own, b}, own});
        break;
      case 7:
        own.copy_from(Tensor::from(std::vector<float>(shape[1], 0.5)));
        break;
      case 8: {
        const Tensor sums = Tensor::empty({1, shape[1]}, float32, device);
        launch(Reduce{Reduction::max, a.reshape({1, shape[0], shape[1]}), sums});
        own.copy_from(sums);
        break;
      }
      case 9:
        own.copy_from(a);
        capture::call_in_order({own}, [](std::span<const Tensor> got) { got[0][2].fill(got[0][0][0].item()); });
        break;
      default:
        launch(Map<fn::Add>{{}, {a, b}, own});
    }
    values.push_back(own);
  }
  return values.back();
}

inline void expect_random_programs_replay_exactly(Device device, int programs) {
  int64_t kernels_saved = 0;
  for (int seed = 0; seed < programs; ++seed) {
    Generator rng(seed);
    const std::vector<int64_t> choices = rng.uniform({4 * 14}, 0, 1200).to_vector<int64_t>();
    const Tensor state = rng.normal({25, 25}).to(device);
    const Tensor eager_state = state.clone();
    capture::Recordings recordings(device);
    Tensor input, result;
    for (int step = 0; step < 5; ++step) {
      input = rng.normal({25, 25});
      const bool is_replayed = recordings.replay({});
      if (!is_replayed) {
        capture::hand_over({run_random_program(choices, capture::varying([&] { return input; }), state)},
                           [&](std::span<const Tensor> got) { result = got[0]; });
        recordings.finish();
      }
      ASSERT_EQ(is_replayed, step >= 3) << recordings.refusal();
      ASSERT_EQ(result.to_vector<float>(), run_random_program(choices, input, eager_state).to_vector<float>()) << seed;
      ASSERT_EQ(state.to_vector<float>(), eager_state.to_vector<float>()) << seed;
    }
    const capture::Replay::Size size = recordings.last_size().value_or(capture::Replay::Size{});
    EXPECT_EQ(size.graphs > 0, !device.is_cpu());
    kernels_saved += size.recorded_kernels - size.kernels;
  }
  EXPECT_GT(kernels_saved, 2 * programs);
}

}  // namespace paddle_dp::test
