#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

#include <paddle_dp/metrics.h>

namespace paddle_dp {

namespace board {
class Event;
}

/// A new TensorBoard event file.
class EventFile {
 public:
  /// Throws `FileError`. Later failures only warn.
  explicit EventFile(const std::filesystem::path& folder);

  /// Says that this run replaces the earlier ones from `step` on. Only the first call counts.
  void start_at(int64_t step);
  void add(int64_t step, std::string_view section, const Scores& scores);
  void add_text(int64_t step, const std::string& tag, const std::string& text);

 private:
  void append(board::Event& event);

  std::filesystem::path path_;
  std::ofstream file_;
  bool has_started_ = false;
};

}  // namespace paddle_dp
