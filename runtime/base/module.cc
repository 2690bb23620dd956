#include "runtime/base/module.h"

#include <dlfcn.h>

#include <filesystem>

#include "runtime/base/check.h"

namespace paddle_dp {

namespace {

std::filesystem::path module_path(std::string_view name) {
  static const char inside_this_library = 0;
  Dl_info library{};
  dladdr(&inside_this_library, &library);
  return std::filesystem::path(library.dli_fname).parent_path() / "paddle_dp" / fmt::format("{}.so", name);
}

}  // namespace

bool has_module(std::string_view name) { return std::filesystem::exists(module_path(name)); }

void* load_module(std::string_view name, const char* symbol) {
  const std::filesystem::path path = module_path(name);
  require<Error>(has_module(name), "this build has no {} module: {} is missing", name, path.string());

  // Open MPI's own plug-ins look for its symbols among the global ones. Any other module's would take the place of a
  // host program's, such as those of the Gloo inside PyTorch.
  void* module = dlopen(path.c_str(), RTLD_NOW | (name == "mpi" ? RTLD_GLOBAL : RTLD_LOCAL));
  void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (address == nullptr) fail<Error>("cannot load the {} module: {}", name, dlerror());
  return address;
}

}  // namespace paddle_dp
