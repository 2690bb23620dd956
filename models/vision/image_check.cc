#include "models/vision/image_check.h"

#include <bit>
#include <set>

#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// The ranks meet after this many files each, so that none waits long enough for a collective to time out.
constexpr int64_t files_between_meetings = 256;

void require_same_size(const Communicator& world, const ImageSet& set) {
  const auto sizes = all_gather(world, Tensor::from(std::vector{set.size})).to_vector<int64_t>();
  for (int rank = 1; rank < world.size(); ++rank) {
    require<FileError>(sizes[rank] == sizes[0],
                       "rank {} has found {} images where rank 0 has found {}; every host needs the same images", rank,
                       sizes[rank], sizes[0]);
  }
}

// Checks `count` files from `first` on. Every rank appends their digests, and adds their failures to `problems`.
void check_some(const Communicator& world, const ImagePaths& files, int64_t first, int64_t count,
                std::vector<uint64_t>& digests, std::set<std::string>& problems) {
  const int64_t own_first = first + count * world.rank() / world.size();
  const int64_t own_count = first + count * (world.rank() + 1) / world.size() - own_first;
  std::vector<int64_t> own_digests(own_count);
  std::vector<std::string> errors(own_count);
  for_each_index(own_count, cpu_threads(), [&](int64_t i) {
    try {
      const ImageFile file(files.paths[own_first + i]);
      file.check();
      own_digests[i] = std::bit_cast<int64_t>(file.digest());
    } catch (const std::runtime_error& error) {
      errors[i] = error.what();
    }
  });
  for (const int64_t digest : all_gather(world, Tensor::from(own_digests)).to_vector<int64_t>())
    digests.push_back(std::bit_cast<uint64_t>(digest));

  std::vector<uint8_t> text;  // Each message ends in a zero, which no path contains.
  for (const std::string& error : errors) {
    if (!error.empty()) text.insert(text.end(), error.c_str(), error.c_str() + error.size() + 1);
  }
  text = all_gather(world, Tensor::from(text)).to_vector<uint8_t>();
  for (auto start = text.begin(); start != text.end();) {
    const auto end = std::find(start, text.end(), 0);
    problems.emplace(start, end);
    start = end + 1;
  }
}

// Collective. An error travels to the other ranks and the launcher, so it holds only the start of a long list.
[[noreturn]] void refuse(const Job& job, const std::set<std::string>& problems) {
  constexpr size_t most_in_error = 10;
  const bool is_long = problems.size() > most_in_error;
  if (is_long) {
    for (const std::string& problem : problems) job.say(problem);
    barrier(job.world());  // No rank may end the job before the list is out.
  }
  std::string list;
  auto problem = problems.begin();
  for (size_t line = 0; line < std::min(problems.size(), most_in_error); ++line) list += "\n  " + *problem++;
  if (is_long) list += fmt::format("\n  and {} more, which rank 0 has printed", problems.size() - most_in_error);
  fail<FileError>(
      "{0} image file(s) cannot be used:{1}\nReplace, convert or remove these {0} file(s), and start again.",
      problems.size(), list);
}

}  // namespace

void check_images(const Job& job, const std::vector<const ImageSet*>& sets) {
  const Communicator& world = job.world();
  std::vector<ImagePaths*> lists;
  int64_t total = 0;
  for (const ImageSet* set : sets) {
    require_same_size(world, *set);
    if (!set->files) continue;
    lists.push_back(set->files.get());
    total += set->size;
  }
  if (total == 0) return;
  job.say(fmt::format("checking {} image file(s)", total));

  std::set<std::string> problems;
  const int64_t at_once = files_between_meetings * world.size();
  for (ImagePaths* files : lists) {
    const int64_t count = std::ssize(files->paths);
    std::vector<uint64_t> digests;
    for (int64_t first = 0; first < count; first += at_once)
      check_some(world, *files, first, std::min(at_once, count - first), digests, problems);
    files->digests = std::move(digests);
  }
  if (!problems.empty()) refuse(job, problems);
}

ImageSet without_copies(const ImageSet& held_out, const ImageSet& training) {
  if (!held_out.files || !training.files) return held_out;
  std::vector<uint64_t> trained_on = training.files->digests;
  std::ranges::sort(trained_on);
  std::vector<int64_t> kept;
  for (int64_t index = 0; index < held_out.size; ++index) {
    if (!std::ranges::binary_search(trained_on, held_out.files->digests[index])) kept.push_back(index);
  }
  return {std::ssize(kept), [read = held_out.read, kept](int64_t index) { return read(kept[index]); }, true};
}

}  // namespace paddle_dp::models
