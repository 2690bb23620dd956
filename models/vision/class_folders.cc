#include "models/vision/class_folders.h"

#include <cmath>

#include <xxhash.h>

#include "models/datasets/data_folder.h"
#include "models/vision/file_types.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// A link that leads nowhere is neither a file nor a folder.
bool is_dangling(const std::filesystem::directory_entry& entry) {
  std::error_code unreachable;
  return entry.is_symlink() && !entry.exists(unreachable);
}

// `above` holds the real paths of the folders that led here. A link back to one of them is not followed.
void collect_images(const std::filesystem::path& folder, std::vector<std::filesystem::path> above,
                    std::vector<std::string>& files, Strays& strays) {
  const std::filesystem::path real = canonical(folder);
  if (std::ranges::find(above, real) != above.end()) return;
  above.push_back(real);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_clutter(entry)) continue;
    if (is_dangling(entry) || (entry.is_regular_file() && may_be_image(entry))) {
      files.push_back(entry.path());
    } else if (entry.is_directory()) {
      collect_images(entry, above, files, strays);
    } else {
      strays.add(entry.path());
    }
  }
}

}  // namespace

void Strays::add(const std::string& path, int64_t files) {
  if (files > 0 && (count == 0 || path < first)) first = path;
  count += files;
}

std::string Strays::remark() const { return count == 0 ? "" : fmt::format("; files such as {} are not read", first); }

std::vector<std::string> find_images(const std::filesystem::path& folder, Strays& strays) {
  std::vector<std::filesystem::path> above;
  for (std::filesystem::path path = canonical(folder); path.has_relative_path();)
    above.push_back(path = path.parent_path());
  std::vector<std::string> files;
  collect_images(folder, above, files, strays);
  std::ranges::sort(files);
  return files;
}

ClassFolders ClassFolders::scan(const std::filesystem::path& folder) {
  require<FileError>(is_directory(folder),
                     "{}: is not a folder; archives and Parquet files are not read, so unpack the images into a folder "
                     "for each class",
                     folder.string());
  ClassFolders found{folder};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_clutter(entry)) continue;
    require<FileError>(!is_dangling(entry), "{}: is a link that leads nowhere", entry.path().string());
    if (!entry.is_directory()) {
      found.strays.add(entry.path());
      continue;
    }
    Strays strays;
    std::vector<std::string> files = find_images(entry, strays);
    require<FileError>(!files.empty(), "{}: holds no images, so it cannot be a class{}", entry.path().string(),
                       strays.remark());
    found.strays.add(strays.first, strays.count);
    found.files_of_class[entry.path().filename()] = std::move(files);
  }
  require<FileError>(!found.files_of_class.empty(),
                     "{}: holds neither IDX files nor a folder of images for each class{}", folder.string(),
                     found.strays.remark());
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
