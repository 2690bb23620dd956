#include <sys/mman.h>
#include <unistd.h>

#include <paddle_dp/programs/datasets/corpus.h>
#include <paddle_dp/programs/datasets/idx.h>
#include <paddle_dp/programs/datasets/token_file.h>
#include <paddle_dp/programs/vision/transform.h>
#include <paddle_dp/safetensors.h>

#include "runtime/base/file_descriptor.h"
#include "tests/fuzz/fuzz.h"

namespace paddle_dp::test {
namespace {

template <class Read>
FuzzTarget through_a_file(Read read) {
  return [read](const std::string& input) {
    const FileDescriptor file(memfd_create("input", 0));
    if (write(file.get(), input.data(), input.size()) != std::ssize(input)) std::abort();
    read("/proc/self/fd/" + std::to_string(file.get()));
  };
}

void read_tokens(const std::string& path) {
  using models::TokenFile;
  const uintmax_t choice = std::filesystem::file_size(path) % 3;
  TokenFile(path, choice == 0 ? TokenFile::Format::ids : TokenFile::Format::bytes, choice == 1 ? "UTF-16" : "")
      .position_of_largest();
}

void read_and_transform(const std::string& path) {
  std::array<float, 3 * 4 * 5> out{};
  models::transform_image(models::Image::read(path), {3, 4, 5}, {true, true}, Generator(0), out);
}

}  // namespace

std::map<std::string, FuzzTarget> file_targets() {
  return {{"idx", through_a_file(models::read_idx)},
          {"tokens", through_a_file(read_tokens)},
          {"safetensors", through_a_file([](const std::string& path) { load_safetensors(path); })},
          {"png", through_a_file(read_and_transform)},
          {"jpeg", through_a_file(read_and_transform)},
          {"webp", through_a_file(read_and_transform)},
          {"corpus", through_a_file([](const std::string& path) { models::read_corpus(path, 1); })}};
}

}  // namespace paddle_dp::test
