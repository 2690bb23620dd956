#pragma once

#include <string>
#include <vector>

#include "collectives/core/message.h"
#include "collectives/hosts/engine.h"

// How the ranks of a group's hosts prove to each other, on each new connection, that they know the group's ticket.
// The ticket is the job's token and a number that rank 0 draws for this group. It is never sent.
namespace paddle_dp {

/// Introduces this process as the leader of `host` to the one that runs `admit_hosts`. Returns whether both have
/// proved themselves; if not, `errno` says why.
bool introduce_host(const FileDescriptor& socket, const std::string& ticket, int host, Clock::time_point deadline);

/// Accepts hosts 1 to `count` - 1 and returns their sockets by host; those that have not come by `deadline` are empty.
/// Any other connection is closed, and holds nobody up.
std::vector<FileDescriptor> admit_hosts(const FileDescriptor& listener, int count, const std::string& ticket,
                                        Clock::time_point deadline);

/// Collective: checks who is at the other end of an engine's connections, before they carry any data. Gloo itself
/// accepts whoever calls first. Throws `LinkError` for a host whose proof is wrong, or has not come by `deadline`.
void authenticate_links(Links& links, int host, int count, const std::string& ticket, Clock::time_point deadline);

/// Collective, once the links have been authenticated: `texts[h]` goes to host `h`, and element `h` of the result has
/// come from it. Throws `LinkError` for a host that has not answered by `deadline`.
std::vector<std::string> swap_texts(Links& links, int host, const std::vector<std::string>& texts,
                                    Clock::time_point deadline);

}  // namespace paddle_dp
