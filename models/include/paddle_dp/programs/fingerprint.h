#pragma once

#include <filesystem>
#include <span>
#include <string>

#include <paddle_dp/tensor.h>

// Short texts that change when data does, and that a move, a copy or a new name leaves as they are.
namespace paddle_dp::models {

/// Of the files' contents, in their order. It reads at most 256 MiB of at most 16,384 files, spread evenly over them.
/// A pipe is not read, as that would use it up.
std::string fingerprint_of_files(std::span<const std::filesystem::path> files);
/// The same, reading at most `budget` bytes.
std::string fingerprint_of_files(std::span<const std::filesystem::path> files, int64_t budget);

std::string fingerprint_of_words(std::span<const std::string> words);

/// Of a contiguous tensor.
std::string fingerprint_of(const Tensor& tensor);

}  // namespace paddle_dp::models
