#pragma once

#include <map>

#include <paddle_dp/onnx.h>

#include "tests/imperative/op_cases.h"

namespace paddle_dp::test {

/// `op_cases`, and those of the ops that have no gradient.
std::vector<OpCase> export_cases();

/// The cases that cannot be exported, each with what its refusal says.
const std::map<std::string, std::string>& refused_cases();

/// Random inputs. With an `axis` of the first one, all axes of that one's size get `size` in its place.
Inputs inputs_of(const OpCase& op_case, uint64_t seed, std::optional<int> axis = {}, int64_t size = 0);

/// Those same axes are dynamic.
void export_case(const std::filesystem::path& path, const OpCase& op_case, std::optional<int> axis = {});

}  // namespace paddle_dp::test
