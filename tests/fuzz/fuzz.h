#pragma once

#include <functional>
#include <map>
#include <string>

namespace paddle_dp::test {

/// A reader under test. It may throw `paddle_dp::Error`; any other failure is a finding.
using FuzzTarget = std::function<void(const std::string& input)>;

std::map<std::string, FuzzTarget> click_log_targets();
std::map<std::string, FuzzTarget> file_targets();
void fuzz_tokenizer(const std::string& input);

}  // namespace paddle_dp::test
