#include <cmath>

#include <fmt/format.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/programs/datasets/word_vectors.h>

#include "runtime/base/file.h"

namespace paddle_dp::models {

void write_word_vectors(const std::filesystem::path& path, const std::vector<std::string>& words,
                        const Tensor& vectors) {
  const Tensor table = vectors.to(cpu);
  ReplacingFile file(path);
  file.write(fmt::format("{} {}\n", table.size(0), table.size(1)));
  for (int64_t row = 0; row < table.size(0); ++row) {
    file.write(fmt::format("{} {}\n", words[row], fmt::join(table.slice(0, row, 1).values<float>(), " ")));
  }
  file.commit();
}

std::vector<int64_t> nearest_words(const Tensor& vectors, int64_t word, int64_t count) {
  const Variable lengths = sqrt(flatten(matmul(unsqueeze(vectors, 1), unsqueeze(vectors, 2)), 0));
  std::vector<float> closeness =
      (matmul(vectors, squeeze(vectors.slice(0, word, 1), 0)) / lengths).value().to_vector<float>();
  std::vector<int64_t> nearest{word};
  while (std::ssize(nearest) <= std::min(count, vectors.size(0) - 1)) {
    closeness[nearest.back()] = -INFINITY;
    nearest.push_back(std::ranges::max_element(closeness) - closeness.begin());
  }
  return {nearest.begin() + 1, nearest.end()};
}

}  // namespace paddle_dp::models
