#pragma once

#include <functional>
#include <string>

// How rank 0 tells the others where its server is, and its token, through whatever started the ranks.
namespace paddle_dp::rendezvous {

struct Invitation {
  /// `host:port`.
  std::string address;
  std::string token;
};

/// Collective: takes every rank's `question` to rank 0, calls `answer` there for each, and returns this rank's answer.
/// All questions have one length, and so have all answers. They consist of letters, digits and ".:[],".
using Relay = std::function<std::string(const std::string& question,
                                        const std::function<std::string(const std::string&)>& answer)>;

/// Collective: returns rank 0's invitation to the server at its `address`, with the `token` that `random_token` gave.
/// The relay is trusted to connect the ranks of this job alone, but not to be private. So the token is encrypted for
/// each rank, under a key that the two agree on by X25519.
Invitation pass_invitation(const Invitation& own, const Relay& relay);

}  // namespace paddle_dp::rendezvous
