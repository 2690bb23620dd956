#include <fmt/format.h>
#include <paddle_dp/programs/vision/predictions.h>

#include "models/datasets/input_file.h"
#include "models/job/class_lines.h"
#include "models/vision/class_folders.h"
#include "models/vision/file_types.h"
#include "models/vision/image_check.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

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
  const DataLoader loader(job.world(), ImageDataset(images_, format), job.evaluation_batches());
  write_class_lines(job, model, task, loader.epoch(0), {output_, classes, logits_, "image"},
                    [&](int64_t id) { return images_.files ? images_.files->paths[id] : std::to_string(id); });
}

}  // namespace paddle_dp::models
