#include "models/vision/predictions.h"

#include <cmath>

#include <fmt/format.h>

#include "models/datasets/input_file.h"
#include "models/vision/class_folders.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

bool is_idx_file(const std::string& path) {
  std::array<char, 2> start{};
  return InputFile(path).read(start) == start.size() && start[0] == 0 && start[1] == 0;
}

}  // namespace

std::vector<std::string> numbered_classes(int64_t count) {
  std::vector<std::string> names(count);
  for (int64_t label = 0; label < count; ++label) names[label] = std::to_string(label);
  return names;
}

void ImagePredictions::add_to(CommandLine& command_line) {
  command_line.add("--predict", input_, "Classify an image, a folder of images, or an IDX file");
  command_line.add("--output", output_, "Write class, probability and file of each of those here, as CSV");
  command_line.add("--logits", logits_, "Add every class's logit to those lines");
}

void ImagePredictions::prepare(const Job& job) {
  require(input_.empty() == output_.empty(), "--predict and --output go together");
  if (!is_wanted()) return;
  if (job.world().rank() == 0) check_writable(output_);
  if (holds_idx_images(input_)) {
    images_ = ImageSet::of(IdxImages(input_, "t10k"));
  } else if (std::filesystem::is_directory(input_)) {
    int64_t strays = 0;
    files_ = find_images(input_, strays);
    require<FileError>(!files_.empty(), "{}: holds no JPEG or PNG images", input_);
    job.say(fmt::format("{} image(s) to predict; {} other file(s) left out", files_.size(), strays));
    images_ = ImageSet::of(files_);
  } else if (is_idx_file(input_)) {
    images_ = ImageSet::of(read_idx_images(input_));
  } else {
    files_ = {input_};
    images_ = ImageSet::of(files_);
  }
}

void ImagePredictions::write(const Job& job, const nn::Module& model, const Task& task, const ImageFormat& format,
                             const std::vector<std::string>& classes) const {
  if (!is_wanted()) return;
  std::optional<ReplacingFile> file;
  if (job.world().rank() == 0) file.emplace(output_);
  const DataLoader loader(job.world(), ImageDataset(images_, format), job.evaluation_batches());
  predict(job.world(), model, task, loader.epoch(0), [&](const Tensor& ids, const Tensor& outputs) {
    if (!file) return;
    std::string lines;
    for (int64_t row = 0; row < ids.numel(); ++row) {
      const int64_t id = ids.values<int64_t>()[row];
      const std::vector<float> logits = outputs.slice(0, row, 1).to_vector<float>();
      const auto best = std::ranges::max_element(logits);
      double total = 0;
      for (const float logit : logits) total += std::exp(logit - *best);
      lines += fmt::format("{},{:.6g},{}", csv_cell(classes.at(best - logits.begin())), 1 / total,
                           files_.empty() ? std::to_string(id) : csv_cell(files_[id]));
      lines += logits_ ? fmt::format(",{}\n", fmt::join(logits, ",")) : "\n";
    }
    file->write(lines);
  });
  if (file) file->commit();
  job.say("predictions are in " + output_);
}

}  // namespace paddle_dp::models
