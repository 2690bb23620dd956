#include "models/vision/predictions.h"

#include <cmath>

#include <fmt/format.h>

#include "models/datasets/input_file.h"
#include "models/vision/class_folders.h"
#include "models/vision/file_types.h"
#include "models/vision/image_check.h"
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

// An IDX file starts with two zeros, and so do HEIC and AVIF images.
bool is_idx_file(const std::string& path) {
  if (!image_type_of(read_start(open_for_reading(path), path, 16)).empty()) return false;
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
  command_line.add_input("--predict", input_, "Classify an image, a folder of images, or an IDX file");
  command_line.add_output("--output", output_, "Write class, probability and file of each of those here, as CSV");
  command_line.add("--logits", logits_, "Add every class's logit to those lines");
}

void ImagePredictions::prepare(const Job& job) {
  require(input_.empty() == output_.empty(), "--predict and --output go together");
  if (!is_wanted()) return;
  require(job.initial_weights() || job.learns_or_resumes(),
          "--predict would use random weights, as nothing is trained; give --init, or train for some steps");
  if (holds_idx_images(input_)) {
    images_ = ImageSet::of(IdxImages(input_, "t10k"));
    images_.idx_files = idx_files_in(input_, "t10k");
  } else if (std::filesystem::is_directory(input_)) {
    Strays strays;
    images_ = ImageSet::of(find_images(input_, strays));
    require<FileError>(images_.size > 0, "{}: holds no images{}", input_, strays.remark());
    job.say(fmt::format("{} image(s) to predict", images_.size));
    if (strays.count > 0)
      job.say(fmt::format("left out {} file(s) that are not images, such as {}", strays.count, strays.first));
  } else {
    require<FileError>(!std::filesystem::is_other(input_),
                       "{}: is a pipe or a device; --predict takes a file or a folder", input_);
    images_ = is_idx_file(input_) ? ImageSet::of(read_idx_images(input_)) : ImageSet::of(std::vector{input_});
    if (!images_.files) images_.idx_files = {input_};
  }
  job.reads("--predict", images_.sources());
  if (check_ == Check::in_prepare) check_images(job, {&images_});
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
      const std::string image = images_.files ? images_.files->paths[id] : std::to_string(id);
      require(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
              "the model's output for image {} is not finite; its weights have blown up, or overflow under --amp",
              image);
      const auto best = std::ranges::max_element(logits);
      double total = 0;
      for (const float logit : logits) total += std::exp(logit - *best);
      lines += fmt::format("{},{:.6g},{}", csv_cell(classes.at(best - logits.begin())), 1 / total, csv_cell(image));
      lines += logits_ ? fmt::format(",{}\n", fmt::join(logits, ",")) : "\n";
    }
    file->write(lines);
  });
  if (file) file->commit();
  job.say("predictions are in " + output_);
}

}  // namespace paddle_dp::models
