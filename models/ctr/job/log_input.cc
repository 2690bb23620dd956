#include <sys/stat.h>

#include <fstream>
#include <set>

#include <paddle_dp/programs/ctr/log_input.h>
#include <paddle_dp/programs/fingerprint.h>
#include <xxhash.h>

#include "executor/state/agreement.h"
#include "executor/step/exchange.h"
#include "models/ctr/job/pipes.h"
#include "runtime/base/check.h"
#include "runtime/core/sampled_digest.h"

namespace paddle_dp::models {
namespace {

int64_t hash_of_text(std::string_view text) { return static_cast<int64_t>(XXH3_64bits(text.data(), text.size())); }

// Collective: for each number that any rank has, the ranks that have it.
std::map<int64_t, std::vector<int>> holders_of(const Communicator& world, const std::vector<int64_t>& own) {
  const ReceivedRows all = gather_rows(world, Tensor::from(own));
  std::map<int64_t, std::vector<int>> holders;
  const int64_t* number = all.rows.data<int64_t>();
  for (int rank = 0; rank < world.size(); ++rank) {
    for (int64_t i = 0; i < all.lengths[rank]; ++i) holders[*number++].push_back(rank);
  }
  return holders;
}

// Collective. Texts that start alike on two ranks are one log, of which a rank has a stale or partial copy, and not two
// parts of a log. Its samples would count twice.
void refuse_copies(const Communicator& world, const std::vector<TextSource>& texts) {
  constexpr int lines_compared = 10;
  std::map<int64_t, std::string> names;
  all_or_none(world, [&] {
    for (const TextSource& text : texts) {
      std::string start;
      int count = 0;
      LineReader lines(text);
      for (auto line = lines.next(); line && count < lines_compared; line = lines.next(), ++count) start += *line;
      if (count > 1) names[hash_of_text(start)] = text.name;  // Headers are meant to be alike.
    }
  });
  std::vector<int64_t> own;
  own.reserve(names.size());
  for (const auto& [hash, name] : names) own.push_back(hash);
  for (const auto& [hash, ranks] : holders_of(world, own)) {
    if (ranks.size() == 1) continue;
    const std::string name = text_of_rank(world, names[hash], ranks[0]);
    wait_until_all_know(world);
    fail<FileError>(
        "{}: rank {} reads a log that starts with the same lines as this one of rank {}, but the two ranks' inputs are "
        "not the same files. Give all hosts the same files, or give each its own part of the log",
        name, ranks[1], ranks[0]);
  }
}

LogInput open_files(const Communicator& world, const ClickFiles::Paths& paths, const std::string& encoding) {
  LogInput input{world, texts_of(paths, encoding)};
  input.fingerprint = fingerprint_of_files(paths);
  const auto groups = holders_of(world, {hash_of_text(input.fingerprint)});
  input.sets = std::ssize(groups);
  if (input.sets == 1) return input;
  input.group = world.split(groups.at(hash_of_text(input.fingerprint))[0]);
  refuse_copies(world, input.group.rank() == 0 ? input.texts : std::vector<TextSource>());
  std::vector<std::string> of_groups;
  of_groups.reserve(groups.size());
  for (const auto& [hash, ranks] : groups) of_groups.push_back(std::to_string(hash));
  input.fingerprint = fingerprint_of_words(of_groups);
  return input;
}

// The same on all ranks that would read the same bytes from it.
std::string identity_of(const std::filesystem::path& path, int64_t budget) {
  if (path == standard_input) return path;
  if (!is_pipe(path)) return fingerprint_of_files({&path, 1}, budget);
  std::string kernel;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> kernel;
  struct stat status {};
  stat(path.c_str(), &status);
  return fmt::format("{} {} {}", kernel, status.st_dev, status.st_ino);
}

LogInput open_pipes(const Communicator& world, const ClickFiles::Paths& paths, const ClickFlags& flags,
                    bool by_one_rank) {
  const int64_t most_files = std::ranges::max(number_of_each_rank(world, std::ssize(paths)));
  const int64_t budget_of_a_file = std::max<int64_t>(fingerprint_budget / std::max<int64_t>(most_files, 1), 1 << 20);
  std::map<std::string, int> occurrences;
  std::vector<int64_t> identities;
  for (const std::filesystem::path& path : paths) {
    const std::string identity = std::to_string(hash_of_text(identity_of(path, budget_of_a_file)));
    identities.push_back(hash_of_text(fmt::format("{} {}", identity, ++occurrences[identity])));
  }
  const auto holders = holders_of(world, identities);
  std::map<int64_t, int> readers;
  for (const auto& [identity, ranks] : holders)
    readers.emplace(identity, ranks[by_one_rank ? 0 : readers.size() % ranks.size()]);

  LogInput input{.group = world, .is_piped = true};
  for (size_t i = 0; i < paths.size(); ++i) {
    // Launchers give their standard input to rank 0.
    if (world.rank() == (paths[i] == standard_input ? 0 : readers[identities[i]]))
      input.texts.push_back(read_once(paths[i], flags.pipe_command, flags.encoding, input.stop.get_token()));
  }
  std::string head;
  all_or_none(world, [&] {
    while (!input.texts.empty() && (head = peek_head(input.texts[0])).empty()) input.texts.erase(input.texts.begin());
  });
  const std::string name = head.empty() ? "" : input.texts[0].name;
  refuse_copies(world, {TextSource::in_memory(name, head)});
  input.sets = std::ranges::count(number_of_each_rank(world, head.empty() ? 0 : 1), 1);
  input.head =
      TextSource::in_memory(first_message(world, name).value_or(paths[0]), first_message(world, head).value_or(""));
  return input;
}

}  // namespace

LogInput LogInput::open(const Communicator& world, const ClickFiles::Paths& paths, const ClickFlags& flags,
                        bool by_one_rank) {
  const bool has_pipes = !flags.pipe_command.empty() || std::ranges::any_of(paths, is_pipe);
  return std::ranges::max(number_of_each_rank(world, has_pipes ? 1 : 0)) > 0
             ? open_pipes(world, paths, flags, by_one_rank)
             : open_files(world, paths, flags.encoding);
}

}  // namespace paddle_dp::models
