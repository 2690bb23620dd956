#pragma once

#include <paddle_dp/programs/ctr/schema.h>

// A parsed sample as bytes, for scratch files and for other ranks of the same job.
namespace paddle_dp::models {

/// About how much room `samples` samples take, which have `ids` ids in all and `numbers` numbers each.
double bytes_of_samples(int64_t samples, int64_t ids, int64_t numbers);

size_t bytes_of_sample(const Sample& sample);
void append_sample(const Sample& sample, std::string& bytes);
/// Removes the first sample from `bytes`.
Sample take_sample(std::string_view& bytes);
/// The same without decoding it: its position, and its bytes.
std::pair<int64_t, std::string_view> take_sample_bytes(std::string_view& bytes);

}  // namespace paddle_dp::models
