#pragma once

#include <functional>
#include <string>
#include <vector>

#include <paddle_dp/kernel.h>
#include <paddle_dp/random.h>

// Sample inputs for every primitive, on which a card's kernels are compared with the CPU's.
namespace paddle_dp::samples {

struct Sample {
  std::string primitive;
  /// The name, and the types and shapes of the tensors.
  std::string label;
  /// How far an output may be from the CPU's, relative to the largest of those or 1, if it is float32.
  double tolerance;
  /// Runs on copies of the tensors, and returns the outputs on the CPU.
  std::function<std::vector<Tensor>(Device)> run;
  /// Whether the primitive says what its arguments are, besides its tensors.
  bool lists_numbers = false;
};

std::vector<Sample> all_samples();

/// The first element that is further off than `tolerance` times the largest expected one, or 1; empty if none is.
std::string difference_of(const Tensor& actual, const Tensor& expected, double tolerance);

/// How the sample's outputs on `card` differ from those on the CPU; empty if they agree.
std::string difference_on(Device card, const Sample& sample);

}  // namespace paddle_dp::samples
