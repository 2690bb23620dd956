#include "executor/state/agreement.h"

#include <nlohmann/json.hpp>
#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {

std::string text_of_rank(const Communicator& world, std::string text, int root) {
  text.resize(number_of_each_rank(world, std::ssize(text))[root]);
  broadcast(world, Tensor::wrap(text.data(), {std::ssize(text)}, uint8), root);
  return text;
}

std::string joined_texts(const Communicator& world, std::string own) {
  const Tensor all = all_gather(world, Tensor::wrap(own.data(), {std::ssize(own)}, uint8));
  return {all.data<char>(), static_cast<size_t>(all.numel())};
}

std::optional<std::string> first_message(const Communicator& world, const std::string& own) {
  const std::vector<int64_t> have_one = number_of_each_rank(world, own.empty() ? 0 : 1);
  const auto first = static_cast<int>(std::ranges::find(have_one, 1) - have_one.begin());
  if (first == world.size()) return std::nullopt;
  return text_of_rank(world, own, first);
}

void wait_until_all_know(const Communicator& world) {
  try {
    barrier(world);
  } catch (const CommunicationError& error) {
    log_verbose(1, "a peer has already ended: {}", error.what());
  }
}

void all_or_none(const Communicator& world, const std::function<void()>& action) {
  std::string own;
  try {
    action();
  } catch (const std::exception& error) {
    own = error.what();
    if (world.rank() > 0) own += fmt::format(" (on rank {})", world.rank());
  }
  const std::optional<std::string> failure = first_message(world, own);
  if (!failure) return;
  wait_until_all_know(world);
  throw FileError(*failure);
}

void require_same_on_all_ranks(const Communicator& world, const NamedValues& values) {
  if (world.size() == 1) return;
  std::string packed;  // CBOR, because values need not be UTF-8.
  nlohmann::json::to_cbor(values, packed);
  NamedValues of_first = nlohmann::json::from_cbor(text_of_rank(world, packed, 0));
  std::string own;
  for (const auto& [name, value] : values) {
    const std::string& expected = of_first.try_emplace(name, "not given").first->second;
    if (value == expected) continue;
    own += fmt::format("{}{} is {} on rank 0, but {} on rank {}", own.empty() ? "" : "; ", name, expected, value,
                       world.rank());
  }
  const std::optional<std::string> differences = first_message(world, own);
  if (!differences) return;
  wait_until_all_know(world);
  fail("all ranks must train alike, but {}", *differences);
}

}  // namespace paddle_dp
