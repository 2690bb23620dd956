#include <nlohmann/json.hpp>
#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/vision/image_job.h>
#include <paddle_dp/programs/vision/resnet.h>

#include "models/vision/image_check.h"
#include "models/vision/image_recipe.h"
#include "models/vision/labelled_images.h"
#include "models/vision/timm_config.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ImageFormat, channels, height, width, standardised, centre_crop)

namespace {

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

// Weights that train-resnet has saved know their format and classes. Others may name their classes.
struct KnownModel {
  std::optional<ImageFormat> format;
  std::vector<std::string> classes;
  bool names_classes = false;
};

KnownModel describe_weights(const Job& job, const std::string& architecture) try {
  const Safetensors& weights = *job.initial_weights();
  const int64_t outputs = size_in(weights, "fc.weight", 0);
  const auto text = weights.metadata.find("image_model");
  KnownModel model{.names_classes = true};
  if (text != weights.metadata.end()) {
    const nlohmann::json saved = nlohmann::json::parse(text->second);
    model.format = saved.at("format").get<ImageFormat>();
    saved.at("classes").get_to(model.classes);
  } else {
    model.classes = read_timm_config(job.start().source, architecture);
    if (model.classes.empty()) return {{}, numbered_classes(outputs)};
  }
  require<FileError>(std::ssize(model.classes) == outputs && size_in(weights, "fc.bias", 0) == outputs,
                     "{}: names {} classes, but its fc.weight and fc.bias do not have as many rows", job.start().source,
                     model.classes.size());
  return model;
} catch (const nlohmann::json::exception& error) {
  fail<FileError>("{}: its description of the model cannot be used: {:.200}", job.start().source, error.what());
}

// Decides which rows of the weights' head serve the data's classes. `learns` says whether new rows will be trained.
void choose_head(const Job& job, const ImageFlags& flags, const KnownModel& model, bool learns, ImageJob& images) {
  const std::string& file = job.start().source;
  require<FileError>(!images.classes.empty() || !model.classes.empty(), "{}: has no fc.weight, so it is not a ResNet's",
                     file);
  if (images.classes.empty()) images.classes = model.classes;
  images.replaces_head =
      model.names_classes ? model.classes != images.classes : model.classes.size() != images.classes.size();
  if (!images.replaces_head) return;

  std::map<std::string_view, int64_t> row_of;
  for (int64_t row = 0; model.names_classes && row < std::ssize(model.classes); ++row) row_of[model.classes[row]] = row;
  std::vector<std::string> unknown;
  for (int64_t label = 0; label < std::ssize(images.classes); ++label) {
    if (const auto row = row_of.find(images.classes[label]); row != row_of.end()) {
      images.kept_rows[label] = row->second;
    } else {
      unknown.push_back(images.classes[label]);
    }
  }
  // A checkpoint's optimizer state belongs to its head.
  require<FileError>(!job.start().is_restored || file == job.flags().init,
                     "{}: was trained on other classes than the data's{}; to fine-tune its weights for these, give it "
                     "as --init, with a new --checkpoint-dir",
                     file, unknown.empty() ? "" : fmt::format(", and has none named '{}'", unknown[0]));
  if (!unknown.empty()) {
    require<FileError>(learns,
                       "{}: has no output for {} of the data's classes, such as '{}', and no step would train one; "
                       "train for some steps, or leave out --data and give --test or --predict",
                       file, unknown.size(), unknown[0]);
    require<FileError>(!flags.data.empty() || !model.names_classes,
                       "{}: was trained on other classes than Fashion-MNIST's, which is the default data; give --data",
                       file);
  }
  job.say(
      fmt::format("the head for {} classes is replaced by a new one for the data's {}, of which {} keep their weights",
                  model.classes.size(), images.classes.size(), images.kept_rows.size()));
}

// The names are saved as JSON, which cannot hold other bytes.
void require_utf8(const std::vector<std::string>& classes) {
  for (const std::string& name : classes) {
    try {
      std::ignore = nlohmann::json(name).dump();
    } catch (const nlohmann::json::type_error&) {
      fail<FileError>("the name of the class folder '{}' is not UTF-8, so it cannot be saved; rename the folder", name);
    }
  }
}

// Copies of training images would make the model look better than it is.
void choose_test(const Job& job, const LabelledImages& data, ImageJob& images) {
  if (data.test.size == 0) return;
  const ImageSet unseen = without_copies(data.test, data.training);
  if (unseen.size == 0) {
    images.scored_on = "training";
    job.say("all held-out images are copies of training images, so the scores are of training data");
  } else if (unseen.size < data.test.size) {
    job.say(fmt::format("{} held-out image(s) are copies of training images, and are not scored",
                        data.test.size - unseen.size));
  }
  images.test.emplace(unseen.size == 0 ? data.test : unseen, images.format);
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

void record_training_data(Job& job, const ImageSet& training, const ImageJob& images, const std::string& augment) {
  const Job::Paths files = training.sources();
  job.trains_on("--data", files);
  std::vector<std::string> folders;  // They give the labels.
  for (size_t i = 0; training.files && i < files.size(); ++i) folders.push_back(files[i].parent_path().filename());
  job.fix("the fingerprint of the images' folders", fingerprint_of_words(folders));
  job.fix("the fingerprint of the classes' names", fingerprint_of_words(images.classes));
  job.fix("--size", fmt::format("{} by {}", images.format.width, images.format.height));
  job.fix("--augment", augment);
}

}  // namespace

void ImageFlags::add_to(CommandLine& command_line) {
  command_line
      .add_input("--data", data, "A folder of JPEG, PNG or WebP images for each class, or the folder of four IDX files")
      .by_default("Fashion-MNIST");
  command_line.add_input("--test", test, "The same, to evaluate on").by_default("the held-out part of --data");
  command_line.add("--validation", validation, "Without --test, hold out this share of each class")
      .by_default("0.1, unless --data has a held-out folder");
  command_line.add("--model", model, "The network", resnet_architectures).by_default("that of --init, or small");
  command_line.add("--size", size, "The side in pixels that images are resized to")
      .by_default("the one saved in --init; else that of IDX images, 32 for small, or 224");
  command_line.add("--centre-crop", centre_crop, "Outside training, the share of an image's shorter side to keep")
      .by_default("the one saved in --init, or 1");
  command_line.add("--augment", augment, "Random changes to the training images", {"none", "crop", "flip", "crop-flip"})
      .by_default("crop-flip for class folders, none for IDX files");
  command_line.add("--head-lr", head_rate, "The learning rate of the last layer");
  command_line.add("--freeze-backbone", freeze_backbone,
                   "Train only the last layer; all else, batch norms' statistics included, stays as in --init");
  command_line.add("--score-every", score_every, "Epochs between held-out scores; 0 scores only at the end", 0);
  predictions.add_to(command_line);
  show_image_recipes(command_line);
}

ImageJob ImageJob::open(Job& job, const ImageFlags& flags) {
  const std::optional<Safetensors>& weights = job.initial_weights();
  require(!flags.freeze_backbone || weights || job.start().is_restored,
          "--freeze-backbone would keep a backbone of random weights; give --init");
  job.fix("--freeze-backbone", flags.freeze_backbone ? "on" : "off");
  const bool takes_steps = job.flags().steps != 0 && job.flags().epochs != 0;
  const bool trains = !weights || job.start().is_restored || !flags.data.empty() ||
                      (flags.test.empty() && !flags.predictions.is_wanted() && !job.only_exports());
  const bool learns = job.learns_or_resumes();
  ImageJob images{.architecture = flags.model};
  if (flags.model.empty()) images.architecture = weights ? resnet_architecture_of(weights->tensors) : "small";
  const KnownModel known = weights ? describe_weights(job, images.architecture) : KnownModel{};
  // A model that is only evaluated keeps all its classes, also if the data has only some of them.
  const bool keeps_classes = known.names_classes && !learns;
  LabelledImages data;
  if (trains) data = read_data(job, flags, keeps_classes ? known.classes : std::vector<std::string>{});
  require_utf8(data.classes);

  images.classes = data.classes;
  choose_format(job, data, images);
  images.format = known.format.value_or(images.format);
  if (weights) choose_head(job, flags, known, learns, images);
  if (flags.size) images.format.height = images.format.width = *flags.size;
  images.format.centre_crop = flags.centre_crop.value_or(images.format.centre_crop);
  check_format(images.format);

  const std::string augment = !flags.augment.empty() ? flags.augment : data.size ? "none" : "crop-flip";
  if (trains)
    images.training.emplace(data.training, images.format,
                            Augmentation{augment.starts_with("crop"), augment.ends_with("flip")});
  if (!flags.test.empty()) data.test = read_test(job, flags.test, images.classes);
  record_training_data(job, data.training, images, augment);
  job.reads(flags.test.empty() ? "--data" : "--test", data.test.sources());
  job.say(fmt::format("{} on images of {} by {} in {} classes: {} to train on and {} held out", images.architecture,
                      images.format.width, images.format.height, images.classes.size(), data.training.size,
                      data.test.size));

  std::vector<const ImageSet*> to_be_read{&data.test, &flags.predictions.images()};
  if (takes_steps || learns) to_be_read.push_back(&data.training);
  check_images(job, to_be_read);
  choose_test(job, data, images);
  images.head_rate_factor = follow_image_recipe(job, {.images = data.training.size,
                                                      .from_folders = data.training.files != nullptr,
                                                      .replaces_head = images.replaces_head,
                                                      .freezes_backbone = flags.freeze_backbone,
                                                      .head_rate = flags.head_rate});
  return images;
}

void ImageJob::adapt(NamedTensors& weights, const nn::Module& model) const {
  std::erase_if(weights, [](const auto& entry) { return entry.first.ends_with(".num_batches_tracked"); });
  if (!replaces_head) return;
  for (const char* name : {"fc.weight", "fc.bias"}) {
    const Tensor head = model.state().at(name).clone();
    for (const auto& [label, row] : kept_rows) {
      const Tensor kept = weights.at(name).slice(0, row, 1);
      require(kept.shape() == head.slice(0, label, 1).shape() && is_floating(kept.dtype()), "its {} does not fit a {}",
              name, architecture);
      head.slice(0, label, 1).copy_from(kept);
    }
    weights[name] = head;
  }
}

decltype(Safetensors::metadata) ImageJob::metadata() const {
  const nlohmann::json description{{"format", format}, {"classes", classes}};
  return {{"architecture", architecture},
          {"image_model", description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}};
}

}  // namespace paddle_dp::models
