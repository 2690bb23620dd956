#pragma once

#include <string_view>

namespace paddle_dp {

/// Whether this build has the module `name`.
bool has_module(std::string_view name);

/// Loads `paddle_dp/<name>.so` from beside this library, for good, and returns the address of its `symbol`.
/// Throws `Error` with the loader's reason if the module was not built or a library that it needs is missing.
void* load_module(std::string_view name, const char* symbol);

/// The module's exported `function`, with the type that its declaration gives it.
#define PADDLE_DP_MODULE_FUNCTION(name, function) \
  reinterpret_cast<decltype(&(function))>(paddle_dp::load_module(name, #function))

}  // namespace paddle_dp
