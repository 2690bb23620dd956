#include "models/vision/labelled_images.h"

#include <iterator>
#include <set>
#include <sstream>

#include "models/datasets/data_folder.h"
#include "models/vision/class_folders.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

bool has_all(const std::vector<std::string>& classes, const std::vector<std::string>& wanted) {
  return std::ranges::includes(std::set(classes.begin(), classes.end()), std::set(wanted.begin(), wanted.end()));
}

std::vector<std::string> widened(const std::vector<std::string>& classes,
                                 const std::vector<std::string>& model_classes) {
  return model_classes.size() > classes.size() && has_all(model_classes, classes) ? model_classes : classes;
}

// The label 2 stands for the class "2", which in a model trained on folders comes after "10". If the classes have other
// names, it stands for the third.
ImageSet labelled(const IdxImages& images, std::vector<std::filesystem::path> files,
                  const std::vector<std::string>& classes) {
  images.require_fit(images.height(), images.width(), std::ssize(classes));
  ImageSet set = ImageSet::of(images);
  set.idx_files = std::move(files);
  if (!has_all(classes, numbered_classes(images.largest_label() + 1))) return set;
  std::vector<int64_t> place_of;
  for (const std::string& name : numbered_classes(images.largest_label() + 1))
    place_of.push_back(std::ranges::find(classes, name) - classes.begin());
  set.read = [read = set.read, place_of](int64_t index) {
    ImageSet::Sample sample = read(index);
    sample.label = place_of[sample.label];
    return sample;
  };
  return set;
}

LabelledImages read_idx_folder(const std::string& folder, const std::vector<std::string>& model_classes) {
  const IdxImages training(folder, "train");
  const IdxImages test(folder, "t10k");
  test.require_fit(training.height(), training.width(), training.largest_label() + 1);
  const std::vector<std::string> classes = widened(numbered_classes(training.largest_label() + 1), model_classes);
  return {classes, labelled(training, idx_files_in(folder, "train"), classes),
          labelled(test, idx_files_in(folder, "t10k"), classes), Size2d{training.height(), training.width()}};
}

ClassFolders scan_and_tell(const Job& job, const std::filesystem::path& folder) {
  ClassFolders found = ClassFolders::scan(folder);
  if (found.strays.count > 0)
    job.say(fmt::format("left out {} file(s) that are not images of a class, such as {}", found.strays.count,
                        found.strays.first));
  return found;
}

bool is_data_folder(const std::filesystem::directory_entry& entry) {
  return !is_clutter(entry) && entry.is_directory();
}

// The folder of training classes, and that of held-out ones if there is one. A folder named `train` that holds folders
// is a part of the data, not a class.
std::array<std::filesystem::path, 2> find_parts(const std::filesystem::path& folder) {
  const std::filesystem::path training = folder / "train";
  if (!is_directory(training) || std::none_of(std::filesystem::directory_iterator(training), {}, is_data_folder))
    return {folder, {}};
  for (const char* name : {"val", "valid", "validation", "test"}) {
    if (is_directory(folder / name)) return {training, folder / name};
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    Strays strays;
    require<FileError>(entry.path() == training || !is_data_folder(entry) || find_images(entry, strays).empty(),
                       "{0}: may hold the training classes, or be a class beside {1}; give --data {0} for the first, "
                       "or rename it for the second",
                       training.string(), entry.path().string());
  }
  return {training, {}};
}

// Whether one of the runs of letters in `name` is among the lower-case `words`.
bool has_word(std::string name, const std::set<std::string>& words) {
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    letter = std::isalpha(byte) != 0 ? static_cast<char>(std::tolower(byte)) : ' ';
  }
  std::istringstream text(name);
  return std::any_of(std::istream_iterator<std::string>(text), {},
                     [&](const std::string& word) { return words.contains(word); });
}

// Folders such as `Training` and `Testing` would otherwise give a model that tells the two parts apart.
void refuse_parts_as_classes(const std::filesystem::path& folder, const std::vector<std::string>& classes) {
  const auto is_training = [](const std::string& name) { return has_word(name, {"train", "training"}); };
  const auto is_held_out = [](const std::string& name) {
    return has_word(name, {"test", "testing", "val", "valid", "validation", "dev", "eval", "pred"});
  };
  const auto training = std::ranges::find_if(classes, is_training);
  const auto held_out = std::ranges::find_if(classes, is_held_out);
  if (training == classes.end() || held_out == classes.end()) return;
  require<FileError>(
      !std::ranges::all_of(classes, [&](const std::string& name) { return is_training(name) || is_held_out(name); }),
      "{}: its folders are named as parts of the data, not as classes; give --data {} and --test {}, each with a "
      "folder "
      "for each class, or rename them",
      folder.string(), (folder / *training).string(), (folder / *held_out).string());
}

LabelledImages read_class_folders(const Job& job, const ImageFlags& flags,
                                  const std::vector<std::string>& model_classes) {
  const auto [folder, held_out] = find_parts(flags.data);
  ClassFolders training = scan_and_tell(job, folder);
  refuse_parts_as_classes(folder, training.classes());
  LabelledImages data{widened(training.classes(), model_classes)};
  require<FileError>(data.classes.size() >= 2, "{}: has the one class '{}', and needs a folder for each of several",
                     folder.string(), data.classes[0]);
  if (flags.validation || (held_out.empty() && flags.test.empty())) {
    data.test = training.split_off(flags.validation.value_or(0.1)).images(data.classes);
  } else if (flags.test.empty()) {
    data.test = scan_and_tell(job, held_out).images(data.classes);
  }
  data.training = training.images(data.classes);
  return data;
}

}  // namespace

LabelledImages read_data(const Job& job, const ImageFlags& flags, const std::vector<std::string>& model_classes) {
  require(flags.validation.value_or(0) < 1, "--validation is a share below 1, not {}", flags.validation.value_or(0));
  require(!flags.validation || flags.test.empty(), "give --validation or --test, not both");
  if (!flags.data.empty() && !holds_idx_images(flags.data)) return read_class_folders(job, flags, model_classes);
  require(!flags.validation, "--validation is for class folders; IDX files have their own test images");
  return read_idx_folder(flags.data.empty() ? fashion_mnist_folder : flags.data, model_classes);
}

ImageSet read_test(const Job& job, const std::string& folder, const std::vector<std::string>& classes) {
  if (holds_idx_images(folder)) return labelled(IdxImages(folder, "t10k"), idx_files_in(folder, "t10k"), classes);
  return scan_and_tell(job, folder).images(classes);
}

}  // namespace paddle_dp::models
