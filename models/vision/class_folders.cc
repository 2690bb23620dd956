#include "models/vision/class_folders.h"

#include <cmath>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

bool is_hidden(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX";
}

bool is_named_as_image(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension == ".jpg" || extension == ".jpeg" || extension == ".jfif" || extension == ".png";
}

}  // namespace

std::vector<std::string> find_images(const std::filesystem::path& folder, int64_t& strays) {
  std::vector<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (is_hidden(*entry)) {
      entry.disable_recursion_pending();
    } else if (is_named_as_image(*entry) && entry->is_regular_file()) {
      files.push_back(entry->path());
    } else if (entry->is_symlink() || !entry->is_directory()) {
      ++strays;
    }
  }
  std::ranges::sort(files);
  return files;
}

ClassFolders ClassFolders::scan(const std::filesystem::path& folder) {
  require<FileError>(is_directory(folder), "{}: is not a folder", folder.string());
  ClassFolders found{folder};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_hidden(entry)) continue;
    if (!entry.is_directory()) {
      ++found.strays;
      continue;
    }
    std::vector<std::string> files = find_images(entry, found.strays);
    require<FileError>(!files.empty(), "{}: holds no JPEG or PNG images, so it cannot be a class",
                       entry.path().string());
    found.files_of_class[entry.path().filename()] = std::move(files);
  }
  require<FileError>(!found.files_of_class.empty(), "{}: holds neither IDX files nor a folder of images for each class",
                     folder.string());
  return found;
}

ClassFolders ClassFolders::split_off(double share) {
  ClassFolders taken{folder};
  for (auto& [name, files] : files_of_class) {
    const int64_t wanted = std::max<int64_t>(std::llround(share * static_cast<double>(files.size())), share > 0);
    const int64_t count = std::min<int64_t>(wanted, std::ssize(files) - 1);
    std::ranges::stable_sort(files, {}, [](std::string_view path) {
      path.remove_prefix(path.rfind('/'));
      return XXH3_64bits(path.data(), path.size());
    });
    taken.files_of_class[name].assign(files.end() - count, files.end());
    files.resize(files.size() - count);
    std::ranges::sort(files);
  }
  return taken;
}

ImageSet ClassFolders::images(const std::vector<std::string>& classes) const {
  std::map<std::string_view, int64_t> label_of;
  for (int64_t label = 0; label < std::ssize(classes); ++label) label_of[classes[label]] = label;
  std::vector<std::string> all;
  std::vector<int64_t> labels;
  for (const auto& [name, files] : files_of_class) {
    require<FileError>(label_of.contains(name), "{}: is not one of the model's {} classes", (folder / name).string(),
                       classes.size());
    all.insert(all.end(), files.begin(), files.end());
    labels.resize(all.size(), label_of[name]);
  }
  return ImageSet::of(std::move(all), std::move(labels));
}

std::vector<std::string> ClassFolders::classes() const {
  std::vector<std::string> names;
  names.reserve(files_of_class.size());
  for (const auto& [name, files] : files_of_class) names.push_back(name);
  return names;
}

}  // namespace paddle_dp::models
