#include "launcher/status/inquiry.h"

#include <iostream>
#include <set>

#include "launcher/supervisor/console.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

using rendezvous::LocalNotice;

constexpr const char* any_job = "status/";

std::string notices_of(const std::string& job_id) { return any_job + LocalNotice::name_part(job_id) + '/'; }

}  // namespace

// Launchers in containers may share a process id and a network.
std::unique_ptr<LocalNotice> offer_status(const Options& options, std::function<std::string()> status) {
  const std::string name = fmt::format("{}{}/{}", notices_of(options.job_id), rendezvous::random_token(), getpid());
  return std::make_unique<LocalNotice>(name, std::move(status));
}

int show_status(const Options& options) {
  const bool takes_all = !was_given(options, "--job_id");
  const std::vector<std::string> names = LocalNotice::list(takes_all ? any_job : notices_of(options.job_id));
  require<Error>(!names.empty(), "no job of yours{} has a launcher on {}",
                 takes_all ? "" : fmt::format(" with the id '{}'", options.job_id), rendezvous::this_host_name());
  std::set<std::string> shown;
  int exit_status = 0;
  for (const std::string& name : names) {
    const std::string status = LocalNotice::read(name, rendezvous::deadline_after(Seconds(5)));
    if (status.empty()) {
      say(fmt::format("the launcher with pid {} does not answer: it is suspended, or has just ended",
                      name.substr(name.rfind('/') + 1)));
      exit_status = 1;
    } else if (shown.insert(status.substr(0, status.find('\n'))).second) {
      std::cout << (shown.size() > 1 ? "\n" : "") << status << std::flush;
    }
  }
  return exit_status;
}

}  // namespace paddle_dp::launcher
