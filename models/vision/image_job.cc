#include "models/vision/image_job.h"

#include <nlohmann/json.hpp>

#include "models/vision/class_folders.h"
#include "models/vision/resnet.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ImageFormat, channels, height, width, standardised, centre_crop)

namespace {

struct LabelledImages {
  std::vector<std::string> classes;
  ImageSet training, test;
  /// Of IDX files, whose images are grey and all alike.
  std::optional<Size2d> size;
};

LabelledImages read_idx_folder(const std::string& folder) {
  const IdxImages training(folder, "train");
  const IdxImages test(folder, "t10k");
  const int64_t classes = training.largest_label() + 1;
  test.require_fit(training.height(), training.width(), classes);
  return {numbered_classes(classes), ImageSet::of(training), ImageSet::of(test),
          Size2d{training.height(), training.width()}};
}

ClassFolders scan_and_tell(const Job& job, const std::filesystem::path& folder) {
  ClassFolders found = ClassFolders::scan(folder);
  if (found.strays > 0)
    job.say(fmt::format("{}: left out {} file(s) that are not JPEG or PNG images of a class", folder.string(),
                        found.strays));
  return found;
}

LabelledImages read_class_folders(const Job& job, const ImageFlags& flags) {
  std::filesystem::path folder = flags.data;
  std::filesystem::path held_out;
  // A folder named `train` that holds folders is a part of the data, not a class.
  const auto is_folder = [](const std::filesystem::directory_entry& entry) { return entry.is_directory(); };
  if (is_directory(folder / "train") &&
      std::any_of(std::filesystem::directory_iterator(folder / "train"), {}, is_folder)) {
    for (const char* name : {"test", "validation", "valid", "val"}) {
      if (is_directory(folder / name)) held_out = folder / name;
    }
    folder /= "train";
  }
  ClassFolders training = scan_and_tell(job, folder);
  const std::vector<std::string> classes = training.classes();
  require<FileError>(classes.size() >= 2, "{}: has the one class '{}', and needs a folder for each of several",
                     folder.string(), classes[0]);
  const bool splits = flags.validation || (held_out.empty() && flags.test.empty());
  ImageSet test;
  if (splits || !held_out.empty())
    test = (splits ? training.split_off(flags.validation.value_or(0.1)) : scan_and_tell(job, held_out)).images(classes);
  return {classes, training.images(classes), test};
}

LabelledImages read_data(const Job& job, const ImageFlags& flags) {
  require(flags.validation.value_or(0) < 1, "--validation is a share below 1, not {}", flags.validation.value_or(0));
  require(!flags.validation || flags.test.empty(), "give --validation or --test, not both");
  if (!flags.data.empty() && !holds_idx_images(flags.data)) return read_class_folders(job, flags);
  require(!flags.validation, "--validation is for class folders; IDX files have their own test images");
  return read_idx_folder(flags.data.empty() ? fashion_mnist_folder : flags.data);
}

ImageSet read_test(const Job& job, const std::string& folder, const std::vector<std::string>& classes) {
  if (!holds_idx_images(folder)) return scan_and_tell(job, folder).images(classes);
  const IdxImages images(folder, "t10k");
  images.require_fit(images.height(), images.width(), std::ssize(classes));
  return ImageSet::of(images);
}

// 0 if the weights lack the tensor or the axis; loading them then says so.
int64_t size_in(const Safetensors& weights, const std::string& name, int axis) {
  const auto tensor = weights.tensors.find(name);
  return tensor != weights.tensors.end() && axis < tensor->second.rank() && tensor->second.numel() > 0
             ? tensor->second.size(axis)
             : 0;
}

void choose_format(const Job& job, const LabelledImages& data, ImageJob& images) {
  const bool small = images.architecture == "small";
  const Size2d size = data.size.value_or(small ? 32 : 224);
  const int64_t given = job.initial_weights() ? size_in(*job.initial_weights(), "conv1.weight", 1) : 0;
  const int64_t channels = given == 1 || (given != 3 && data.size) ? 1 : 3;
  images.format = {channels, size.height, size.width, !small && channels == 3};
}

// Weights that train-resnet has saved know their format and classes. Of others, only the number of classes is known.
void follow_weights(const Job& job, ImageJob& images) try {
  const Safetensors& weights = *job.initial_weights();
  const auto text = weights.metadata.find("image_model");
  std::vector<std::string> classes = numbered_classes(size_in(weights, "fc.weight", 0));
  if (text != weights.metadata.end()) {
    const nlohmann::json saved = nlohmann::json::parse(text->second);
    saved.at("format").get_to(images.format);
    saved.at("classes").get_to(classes);
  }
  require<FileError>(!images.classes.empty() || !classes.empty(), "{}: has no fc.weight, so it is not a ResNet's",
                     job.flags().init);
  if (images.classes.empty()) images.classes = classes;
  images.replaces_head =
      text != weights.metadata.end() ? classes != images.classes : classes.size() != images.classes.size();
  if (images.replaces_head)
    job.say(fmt::format("the head for {} classes is replaced by a new one for the data's {}", classes.size(),
                        images.classes.size()));
} catch (const nlohmann::json::exception& error) {
  fail<FileError>("{}: its description of the model cannot be used: {:.200}", job.flags().init, error.what());
}

void check_format(const ImageFormat& format) {
  constexpr int64_t longest_side = 4096;
  require(std::min(format.height, format.width) >= 1 && std::max(format.height, format.width) <= longest_side,
          "the model would take images of {} by {}; choose a --size from 1 to {}", format.width, format.height,
          longest_side);
  require(format.centre_crop > 0 && format.centre_crop <= 1, "--centre-crop is {}, and must be above 0 and at most 1",
          format.centre_crop);
  require(format.channels == 1 || format.channels == 3, "the model takes {} channels, not 1 or 3", format.channels);
}

}  // namespace

void ImageFlags::add_to(CommandLine& command_line) {
  command_line.add(
      "--data", data,
      "A folder of JPEG and PNG images for each class, or the folder of four IDX files; by default Fashion-MNIST");
  command_line.add("--test", test, "The same, to evaluate on");
  command_line.add("--validation", validation, "Without --test, hold out this share of each class; 0.1 by default");
  command_line.add("--model", model, "The network; by default that of --init, or small", resnet_architectures);
  command_line.add("--size", size, "The side in pixels that images are resized to");
  command_line.add("--centre-crop", centre_crop, "Outside training, the share of an image's shorter side to keep");
  command_line.add("--augment", augment, "By default crop-flip for class folders, and none for IDX files",
                   {"none", "crop", "flip", "crop-flip"});
  predictions.add_to(command_line);
}

ImageJob ImageJob::open(const Job& job, const ImageFlags& flags) {
  const std::optional<Safetensors>& weights = job.initial_weights();
  const bool trains = !weights || !flags.data.empty() || (flags.test.empty() && !flags.predictions.is_wanted());
  LabelledImages data = trains ? read_data(job, flags) : LabelledImages{};

  ImageJob images{.architecture = flags.model, .classes = data.classes};
  if (flags.model.empty()) images.architecture = weights ? resnet_architecture_of(weights->tensors) : "small";
  choose_format(job, data, images);
  if (weights) follow_weights(job, images);
  if (flags.size) images.format.height = images.format.width = *flags.size;
  images.format.centre_crop = flags.centre_crop.value_or(images.format.centre_crop);
  check_format(images.format);

  const std::string augment = !flags.augment.empty() ? flags.augment : data.size ? "none" : "crop-flip";
  if (trains)
    images.training.emplace(data.training, images.format,
                            Augmentation{augment.starts_with("crop"), augment.ends_with("flip")});
  if (!flags.test.empty()) data.test = read_test(job, flags.test, images.classes);
  if (data.test.size > 0) images.test.emplace(data.test, images.format);
  job.say(fmt::format("{} on images of {} by {} in {} classes: {} to train on and {} held out", images.architecture,
                      images.format.width, images.format.height, images.classes.size(), data.training.size,
                      data.test.size));
  return images;
}

void ImageJob::adapt(NamedTensors& weights, const nn::Module& model) const {
  std::erase_if(weights, [](const auto& entry) { return entry.first.ends_with(".num_batches_tracked"); });
  if (!replaces_head) return;
  for (const char* name : {"fc.weight", "fc.bias"}) weights[name] = model.state().at(name).clone();
}

decltype(Safetensors::metadata) ImageJob::metadata() const {
  const nlohmann::json description{{"format", format}, {"classes", classes}};
  return {{"architecture", architecture},
          {"image_model", description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}};
}

}  // namespace paddle_dp::models
