#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <paddle_dp/data_parallel.h>

namespace paddle_dp {

struct CurveOptions {
  /// Steps that make one point of the `train/` curves. Those left over make one when the `Curves` is destroyed.
  int64_t every = 1;
};

/// Writes curves for TensorBoard, each point as it comes. Only rank 0 writes, and nothing here is collective.
///
/// Every run adds a file to the folder. The curves that it writes supersede the earlier ones from its first step on, so
/// a resumed run leaves no fork. If the disk fills up, the curves end with a warning and training goes on.
class Curves {
 public:
  /// Creates the folder. Throws `FileError` on rank 0 if that cannot write there.
  Curves(const Communicator& world, const std::filesystem::path& folder, const CurveOptions& options = {});
  ~Curves();

  /// Call it with the result of every `commit`. It feeds `train/loss`, `train/samples_per_second`, `train/loss_scale`,
  /// `train/learning_rate` (that of the next update), and `train/gradient_norm` if the step has one. The first
  /// step after a `Resize` also feeds `resizes/`.
  void record(const DataParallel& parallel, const Optimizer& optimizer, const StepResult& step);
  /// Adds a point to the curve `section/name` of each score, after `steps_taken` steps.
  void add(int64_t steps_taken, std::string_view section, const Scores& scores);

 private:
  struct Writer;
  std::unique_ptr<Writer> writer_;  // Null on the other ranks.
};

}  // namespace paddle_dp
