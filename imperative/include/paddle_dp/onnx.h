#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <paddle_dp/variable.h>

/// @file
/// Writing a function of tensors as an ONNX file, of opset 17.

namespace paddle_dp::onnx {

struct Input {
  std::string name;
  /// Valid values, at a size that is usual for the function. For other sizes they are repeated, or cut.
  Tensor example;
  /// The axes whose size the file leaves open, with a name for each. Those of one name have one size.
  std::map<int, std::string> dynamic_axes{{0, "batch"}};
};

/// The sizes at which the function may be traced along a dynamic axis. They do not limit the file.
struct SizeLimits {
  int64_t multiple = 1;
  int64_t most = INT64_MAX;
};

using AxisSizes = std::map<std::string, int64_t>;

struct ExportOptions {
  /// By default "output", or "output_0", "output_1" and so on.
  std::vector<std::string> outputs{};
  /// By the name of the axis.
  std::map<std::string, SizeLimits> limits{};
  /// Gives the inputs for these sizes, where repeating the examples would not be valid, as with offsets.
  std::function<std::vector<Tensor>(const AxisSizes&)> make_examples{};
  /// The file's `metadata_props`.
  std::map<std::string, std::string> metadata{};
  /// Larger weights go into a second file, with ".data" added to the name. No ONNX file can reach 2 GiB.
  int64_t most_bytes_inside = 2'000'000'000;
};

using Function = std::function<std::vector<Variable>(const std::vector<Tensor>& inputs)>;

/// Runs `function` at several sizes, and writes the ops that it uses. Put a model in `eval` mode first.
/// Throws `InvalidArgument`, and writes nothing, if the file could not do what the function does: it names the op that
/// has no mapping, the value that is read on the host, or the size that would be frozen.
void export_function(const std::filesystem::path& path, const std::vector<Input>& inputs, const Function& function,
                     const ExportOptions& options = {});

/// The same for a module, or any other function of one tensor.
void export_model(const std::filesystem::path& path, const std::function<Variable(const Variable&)>& model,
                  const Input& input, const ExportOptions& options = {});

}  // namespace paddle_dp::onnx
