#include "runtime/base/status_page.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>

#include <paddle_dp/trace.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

// The number changes with the page's layout, since launcher and library may differ in version.
constexpr const char* status_page_name = "paddle-dp-status-1";

// Null if there is no such page: in a container with its own process ids, the path may lead anywhere.
StatusPage* map_status_page(const std::string& path) {
  std::error_code missing;
  if (std::filesystem::read_symlink(path, missing) != fmt::format("/memfd:{} (deleted)", status_page_name))
    return nullptr;
  const FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  void* memory = mmap(nullptr, sizeof(StatusPage), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return memory == MAP_FAILED ? nullptr : static_cast<StatusPage*>(memory);
}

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
    StatusPage* shared = map_status_page(settings().status_page);
    if (shared == nullptr) return unread;
    shared->pid = getpid();
    return *shared;
  }();
  return page;
}

void announce_step(int64_t step) {
  [[maybe_unused]] static const bool noted = (note_first_step(step), true);
  own_status_page().step.store(step, std::memory_order_relaxed);
}

SharedStatusPage::SharedStatusPage() : file_(memfd_create(status_page_name, MFD_CLOEXEC)) {
  if (!file_ || ftruncate(file_.get(), sizeof(StatusPage)) != 0) fail_with_errno("cannot make shared memory");
  void* memory = mmap(nullptr, sizeof(StatusPage), PROT_READ, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) fail_with_errno("cannot map shared memory");
  page_ = {static_cast<StatusPage*>(memory), [](StatusPage* page) { munmap(page, sizeof(StatusPage)); }};
}

std::string SharedStatusPage::path() const { return fmt::format("/proc/{}/fd/{}", getpid(), file_.get()); }

}  // namespace paddle_dp
