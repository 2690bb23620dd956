#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Environment variables and the small notations that they and command lines are written in.
namespace paddle_dp {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment current_environment();

/// The value of `name`, or "" if it is unset.
std::string variable(const Environment& environment, std::string_view name);

/// The value of `name` as `parse_count` reads it, or nothing if it is unset or empty.
std::optional<int> count_variable(const Environment& environment, std::string_view name);

/// A whole number of 0 or more. Throws `InvalidArgument`, naming `what`, for any other text.
int parse_count(std::string_view text, std::string_view what);

/// The items between any of the `separators`, without the blanks around them. Empty items are dropped.
std::vector<std::string> split_list(std::string_view text, std::string_view separators = ",");

/// Null-terminated pointers into `strings`, as `execve` takes them.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

/// "NAME=value" for each variable.
std::vector<std::string> assignments(const Environment& environment);

}  // namespace paddle_dp
