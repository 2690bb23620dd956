#include "launcher/plan/hostfile.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <sstream>
#include <unordered_map>

#include "collectives/rendezvous/identity.h"
#include "collectives/rendezvous/names.h"
#include "launcher/plan/words.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

constexpr size_t largest_hostfile = 32 << 20;

bool is_host_name(const std::string& name) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == '@';
  };
  return std::isalnum(static_cast<unsigned char>(name.front())) != 0 && std::ranges::all_of(name, fits);
}

// The slots that the `fields` after a host's name give it.
std::optional<int> read_slots(const Words& fields) {
  std::optional<int> slots;
  std::optional<int> most;
  for (size_t i = 1; i < fields.size(); ++i) {
    const std::string key = lower_case(fields[i]);
    const bool is_number = std::isdigit(static_cast<unsigned char>(key.front())) != 0;
    const bool is_limit = key == "max_slots" || key == "max-slots";
    require(is_number || is_limit || key == "slots" || key == "slot" || key == "cpu" || key == "count",
            "'{}' follows the host, where slots=N is expected; each host needs a line of its own", fields[i]);
    require(is_number || ++i < fields.size(), "'{}' has no number", key);
    std::optional<int>& field = is_limit ? most : slots;
    require(!field, "the slots are given twice");
    field = parse_count(fields[i], "the number of slots");
  }
  return slots ? slots : most;
}

std::vector<HostSlots> read_host_line(const std::string& line) {
  const Words fields = split_list(std::string_view(line).substr(0, line.find('#')), " \t:=");
  if (fields.empty()) return {};
  const std::optional<int> slots = read_slots(fields);
  std::vector<HostSlots> hosts;
  for (std::string& name : rendezvous::expand_host_list(fields.front())) {
    require(is_host_name(name), "'{}' is no host name or IPv4 address", name);
    hosts.push_back({std::move(name), slots});
  }
  return hosts;
}

std::string read_hostfile_text(std::istream& file, const std::string& name) {
  std::string text;
  for (char c = 0; file.get(c); text += c) {
    require<FileError>(c != '\0', "{}: is not plain text; save it as UTF-8", name);
    require<FileError>(text.size() < largest_hostfile, "{}: is larger than {} MiB", name, largest_hostfile >> 20);
    if (c == '\r' && file.peek() != '\n') c = '\n';
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
}

}  // namespace

std::vector<HostSlots> read_hostfile(std::istream& file, const std::string& name) {
  std::istringstream text(read_hostfile_text(file, name));
  std::vector<HostSlots> hosts;
  std::unordered_map<std::string, size_t> positions;
  int64_t total = 0;
  int number = 1;
  try {
    for (std::string line; std::getline(text, line); ++number) {
      for (const HostSlots& host : read_host_line(line)) {
        total += std::max(host.slots.value_or(1), 1);
        require(total <= rendezvous::max_ranks, "the file has more than {} slots", rendezvous::max_ranks);
        const auto [position, is_new] = positions.emplace(lower_case(host.name), hosts.size());
        if (is_new) {
          hosts.push_back(host);
        } else {
          hosts[position->second].slots = hosts[position->second].slots.value_or(1) + host.slots.value_or(1);
        }
      }
    }
  } catch (const InvalidArgument& error) {
    fail<FileError>("{}: line {}: {}", name, number, error.what());
  }
  std::erase_if(hosts, [](const HostSlots& host) { return host.slots == 0; });
  require<FileError>(!hosts.empty(), "{}: names no host that has a slot", name);
  return hosts;
}

std::vector<HostSlots> read_hostfile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_with_errno<FileError>("{}: cannot open the host file", path);
  return read_hostfile(file, path);
}

}  // namespace paddle_dp::launcher
