#pragma once

#include <paddle_dp/programs/job.h>

// What a classifier's `--predict` writes.
namespace paddle_dp::models {

/// In quotes, if it needs them.
std::string csv_cell(const std::string& text);

struct ClassLines {
  std::string output;
  std::vector<std::string> classes;
  bool with_logits = false;
  /// What a message calls an input, such as "image".
  std::string kind_of_input;
};

/// Collective: rank 0 writes a line of CSV for each sample, with its class, that class's probability, `name_of` its id,
/// and the logits if wanted.
void write_class_lines(const Job& job, const nn::Module& model, const Task& task, const BatchSource& data,
                       const ClassLines& lines, const std::function<std::string(int64_t id)>& name_of);

}  // namespace paddle_dp::models
