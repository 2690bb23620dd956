#pragma once

#include <functional>
#include <memory>
#include <string>

#include "collectives/rendezvous/local_notice.h"
#include "launcher/plan/options.h"

// Both ends of `paddle-launch --status`.
namespace paddle_dp::launcher {

/// For as long as the result lives, answers this user's inquiries on this host with `status()`, from a thread of its
/// own. The first line of that text must tell the job from any other.
std::unique_ptr<rendezvous::LocalNotice> offer_status(const Options& options, std::function<std::string()> status);

/// Prints the status of this user's jobs that have a launcher on this host; only of those with `--job_id`, if that is
/// given. Returns the exit status.
int show_status(const Options& options);

}  // namespace paddle_dp::launcher
