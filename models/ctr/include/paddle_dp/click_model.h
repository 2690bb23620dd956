#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <paddle_dp/encryption.h>
#include <paddle_dp/tensor.h>

/// @file
/// Serving a model that `train-ctr` has saved. Link `PaddleDP::serving`.

namespace paddle_dp {

struct ClickModelOptions {
  /// For files that were saved with `--key-file`.
  std::optional<EncryptionKey> key{};
  /// As `--decimal`: "point" or "comma", if numbers such as 1,234 leave it open.
  std::string decimal{};
};

/// A shared handle to a click model in one process's memory, on the CPU. It needs no launcher and no communicator. Any
/// number of threads may use it at once, and each call runs on its caller's thread.
class ClickModel {
 public:
  /// Loads what `--save` has written. Throws `FileError`.
  explicit ClickModel(const std::filesystem::path& base, const ClickModelOptions& options = {});

  /// Applies what `--save-delta` has written, while other threads go on scoring. Each call of `score` sees the whole
  /// model as it was before, or as it is after. A delta that is damaged, or does not follow the last one, throws
  /// `FileError` and changes nothing.
  void apply_delta(const std::filesystem::path& delta) const;

  /// The names of the training data's columns, in lower case and in their order.
  std::vector<std::string> columns() const;

  /// The probability of a click for each row, which is a line in the training data's format. In CSV, the cells are
  /// those that `header` names, in any order. Without one they are `columns()`, with or without the label. A bad row
  /// throws `InvalidArgument` with its line, column and cause; a header counts as line 1.
  std::vector<double> score(std::span<const std::string> rows, std::string_view header = {}) const;
  double score(const std::string& row, std::string_view header = {}) const {
    return score(std::span(&row, 1), header)[0];
  }

  /// What the file of `train-ctr --export` takes for these rows, by the names of its inputs. A file takes only some.
  NamedTensors inputs(std::span<const std::string> rows, std::string_view header = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace paddle_dp
