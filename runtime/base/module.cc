#include "runtime/base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "runtime/base/check.h"

namespace paddle_dp {

void* load_module(std::string_view name, const char* symbol) {
  static const char inside_this_library = 0;
  Dl_info library{};
  dladdr(&inside_this_library, &library);
  const auto path = std::filesystem::path(library.dli_fname).parent_path() / "paddle_dp" / fmt::format("{}.so", name);
  require<Error>(std::filesystem::exists(path), "this build has no {} module: {} is missing", name, path.string());

  // Global, because Open MPI's own plug-ins look for its symbols there.
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) fail<Error>("cannot load the {} module: {}", name, dlerror());
  return address;
}

}  // namespace paddle_dp
