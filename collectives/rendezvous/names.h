#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Many ranks or hosts in a few characters.
namespace paddle_dp::rendezvous {

/// "rank 3", or "ranks 1, 4-7" with at most a dozen ranges. `ranks` ascend.
std::string name_ranks(std::span<const int> ranks);

/// `name` with its last number counted up, such as "gpu010.lan" for "gpu009.lan"; "" if it has no number.
std::string next_host_name(std::string name);

/// The hosts of a Slurm host list such as "a,gpu[01-03,7]". An IPv6 address may stand in brackets.
std::vector<std::string> expand_host_list(std::string_view list);

}  // namespace paddle_dp::rendezvous
