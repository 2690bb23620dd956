#pragma once

#include <istream>
#include <optional>
#include <string>
#include <vector>

namespace paddle_dp::launcher {

struct HostSlots {
  std::string name;
  /// Nothing if the file does not say.
  std::optional<int> slots;

  bool operator==(const HostSlots&) const = default;
};

/// Reads lines of `host`, `host slots=N`, `host:N` or `host N`. A host that is named again gains slots, as in a PBS
/// node file. Throws `FileError` with `name` and the line.
std::vector<HostSlots> read_hostfile(std::istream& file, const std::string& name);
std::vector<HostSlots> read_hostfile(const std::string& path);

}  // namespace paddle_dp::launcher
