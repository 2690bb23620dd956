#include "models/job/class_lines.h"

#include <cmath>

#include <fmt/format.h>

#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

void write_class_lines(const Job& job, const nn::Module& model, const Task& task, const BatchSource& data,
                       const ClassLines& lines, const std::function<std::string(int64_t)>& name_of) {
  std::optional<ReplacingFile> file;
  if (job.world().rank() == 0) file.emplace(lines.output);
  predict(job.world(), model, task, data, [&](const Tensor& ids, const Tensor& outputs) {
    if (!file) return;
    std::string text;
    for (int64_t row = 0; row < ids.numel(); ++row) {
      const std::vector<float> logits = outputs.slice(0, row, 1).to_vector<float>();
      const std::string name = name_of(ids.values<int64_t>()[row]);
      require(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
              "the model's output for {} {} is not finite; its weights have blown up, or overflow under --amp",
              lines.kind_of_input, name);
      const auto best = std::ranges::max_element(logits);
      double total = 0;
      for (const float logit : logits) total += std::exp(logit - *best);
      text += fmt::format("{},{:.6g},{}", csv_cell(lines.classes.at(best - logits.begin())), 1 / total, csv_cell(name));
      text += lines.with_logits ? fmt::format(",{}\n", fmt::join(logits, ",")) : "\n";
    }
    file->write(text);
  });
  if (file) file->commit();
  job.say("predictions are in " + lines.output);
}

}  // namespace paddle_dp::models
