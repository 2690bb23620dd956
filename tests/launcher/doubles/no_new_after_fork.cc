// Preloaded, it ends any process that allocates between a fork and an exec, where an allocator's lock may be held.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>

namespace {

bool is_forked = false;
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

}  // namespace

void* operator new(size_t bytes) {  // NOLINT(misc-new-delete-overloads): the next library's `delete` matches.
  if (is_forked) {
    std::fputs("allocated after a fork\n", stderr);
    _exit(99);
  }
  static const auto next = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
  return next(bytes);
}
