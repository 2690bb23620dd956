// Forms a group through a caller's key-value store, in place of the job's rendezvous. Rank 0 gathers where the ranks
// are and publishes the list. The store is not trusted to be private, so the group's token is encrypted for each rank.
#include <cstring>
#include <map>

#include <nlohmann/json.hpp>

#include "collectives/core/formation.h"
#include "collectives/rendezvous/invitation.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

using nlohmann::json;

class StoreMeeting {
 public:
  StoreMeeting(const KeyValueStore& store, Topology numbers, std::optional<Seconds> timeout)
      : store_(store), numbers_(std::move(numbers)), timeout_(timeout) {}

  void put(std::string_view topic, const json& value) const {
    store_.set(key(topic, numbers_.rank), value.dump(-1, ' ', true, json::error_handler_t::replace));
  }

  json get(std::string_view topic, int owner) const {
    // Rank 0 knows who is missing, so the others give it time to say so.
    const Seconds grace{numbers_.rank == 0 ? 0 : 2};
    const Seconds limit = timeout_.value_or(settings().join_timeout);
    const Seconds left = std::max<Seconds>(limit + grace - (Clock::now() - began_), Seconds(0.1));
    if (const std::optional<std::string> value = store_.get(key(topic, owner), left)) return json::parse(*value);
    throw error(owner, fmt::format("{} did not join within {:g} s, the limit that {} sets", numbers_.describe(owner),
                                   limit.count(), timeout_ ? "the group's timeout" : "PADDLE_DP_JOIN_TIMEOUT"));
  }

  // Collective: what rank 0's `answer` makes of all ranks' questions.
  json ask_first(const json& question, int size, const std::function<json(const json&)>& answer) const {
    put("question", question);
    if (numbers_.rank == 0) try {
        json questions;
        for (int rank = 0; rank < size; ++rank) {
          questions.push_back(get("question", rank));
          if (questions[rank]["size"] == size) continue;
          throw error(
              rank, fmt::format("the ranks disagree: {} counts {} ranks, but {} counts {}", numbers_.describe(0), size,
                                numbers_.describe(rank), questions[rank]["size"].dump()));
        }
        put("answer", answer(questions));
      } catch (const CommunicationError& failure) {
        put("answer", {{"failure", std::strstr(failure.what(), ": ") + 2}, {"peer", failure.peer()}});
        throw;
      }
    json result = get("answer", 0);
    if (result.contains("failure")) throw error(result["peer"], result["failure"].get<std::string>());
    return result;
  }

 private:
  static std::string key(std::string_view topic, int owner) { return fmt::format("{}/{}", topic, owner); }
  CommunicationError error(int peer, const std::string& cause) const {
    return {fmt::format("{}: {}", numbers_.describe(numbers_.rank), cause), numbers_.rank, peer};
  }

  const KeyValueStore& store_;
  const Topology numbers_;
  const std::optional<Seconds> timeout_;
  const Clock::time_point began_ = Clock::now();
};

// The chosen address, or else that of the route to the launcher's master; "" if that tells nothing.
std::string address_for_other_hosts() {
  std::string address = rendezvous::chosen_address();
  const std::string master = variable(current_environment(), "MASTER_ADDR");
  if (!address.empty() || master.empty()) return address;
  address = rendezvous::address_towards(master);
  return rendezvous::is_loopback(address) ? "" : address;
}

json list_hosts(const json& questions, const std::function<std::string(const std::string&)>& invite) {
  json list{{"session", random_id()}, {"some_address", ""}};
  std::map<std::string, int> hosts;
  for (const json& rank : questions) {
    const auto [host, is_new] = hosts.emplace(rank["host_id"], hosts.size());
    if (is_new) list["host_names"].push_back(rank["host_name"]);
    list["host_of"].push_back(host->second);
    list["invitations"].push_back(invite(rank["public_key"]));
    if (!rank["address"].get<std::string>().empty()) list["some_address"] = rank["address"];
  }
  return list;
}

}  // namespace

Communicator Communicator::from_store(const KeyValueStore& store, int rank, int size,
                                      const CommunicatorOptions& options, const std::vector<int>& job_ranks) {
  require(rank >= 0 && rank < size, "from_store: there is no rank {} among {}", rank, size);
  require(job_ranks.empty() || std::ssize(job_ranks) == size, "from_store: {} job ranks were given for {} ranks",
          job_ranks.size(), size);
  require(settings().backend != "mpi", "PADDLE_DP_BACKEND is mpi, but ranks that meet through a store use Gloo");
  const ShownAsJoining joining;
  if (job_ranks.empty() && size > 1) set_log_rank(rank);
  const StoreMeeting meeting(store, {.rank = rank, .known_as = job_ranks}, options.timeout);
  std::string address = address_for_other_hosts();
  json list;
  const auto relay = [&](const std::string& public_key, const auto& invite) {
    const json question{{"size", size},
                        {"host_id", rendezvous::this_host_id()},
                        {"address", address},
                        {"host_name", rendezvous::this_host_name()},
                        {"public_key", public_key}};
    list = meeting.ask_first(question, size, [&](const json& all) { return list_hosts(all, invite); });
    return list["invitations"][rank].get<std::string>();
  };
  JobContext job{.options = options,
                 .token = rendezvous::pass_invitation({"-", rendezvous::random_token()}, relay).token};

  const std::vector<int> hosts = list["host_of"];
  Topology topology =
      make_topology(rank, hosts, [&](int peer) { return list["host_names"][hosts[peer]].get<std::string>(); });
  topology.known_as = job_ranks;
  if (topology.host_count() > 1) {
    // A master's name often stands for loopback on the master itself, where the route to another host tells more.
    const std::string other = list["some_address"];
    if (address.empty()) address = other.empty() ? rendezvous::outside_address() : rendezvous::address_towards(other);
    job.bind_address = address;
    job.engine = open_gloo(address);
  }
  const auto introduce = [&](const Contact& own) {
    const std::string bytes = bytes_of(own);
    meeting.put("contact", std::vector<uint8_t>(bytes.begin(), bytes.end()));
    return pick_contacts(topology, [&](int peer) {
      const std::vector<uint8_t> theirs = meeting.get("contact", peer);
      return contact_from({theirs.begin(), theirs.end()});
    });
  };
  return form_group(topology, job, introduce, {.id = list["session"], .job_ranks = job_ranks});
}

}  // namespace paddle_dp
