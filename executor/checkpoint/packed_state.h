#pragma once

#include <string>
#include <string_view>

// A checkpoint as one string of bytes. docs/formats.md describes it.
namespace paddle_dp {

class Replica;

/// Both are collective.
std::string pack_state(const Replica& replica);
void unpack_state(Replica& replica, std::string_view bytes);

}  // namespace paddle_dp
