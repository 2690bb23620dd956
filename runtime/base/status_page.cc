#include "runtime/base/status_page.h"

#include <fcntl.h>

#include <paddle_dp/trace.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

// The number changes with the page's layout, since launcher and library may differ in version.
constexpr const char* status_page_name = "paddle-dp-status-2";

// The batch script that made the file learns from it whether a requeued job has moved on. All ranks write the same
// text, and those whose host lacks the file write nothing.
void note_first_step(int64_t step) {
  if (settings().first_step_file.empty()) return;
  const FileDescriptor file(open(settings().first_step_file.c_str(), O_WRONLY | O_CLOEXEC));
  if (file) write_all(file.get(), fmt::format("{}\n", step));
}

}  // namespace

StatusPage& own_status_page() {
  static StatusPage& page = []() -> StatusPage& {
    static StatusPage unread;
    const std::optional<LauncherMemory> memory = LauncherMemory::open(status_page_name, settings().status_page);
    if (!memory) return unread;
    static const auto& shared = *new std::shared_ptr(memory->map_as<StatusPage>());  // Threads may outlive `main`.
    shared->pid = getpid();
    return *shared;
  }();
  return page;
}

void announce_step(int64_t step) {
  [[maybe_unused]] static const bool noted = (note_first_step(step), true);
  own_status_page().step.store(step, std::memory_order_relaxed);
}

SharedStatusPage::SharedStatusPage()
    : memory_(LauncherMemory::make(status_page_name, sizeof(StatusPage))), page_(memory_.map_as<StatusPage>()) {}

}  // namespace paddle_dp
