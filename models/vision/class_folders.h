#pragma once

#include <paddle_dp/programs/vision/image_set.h>

namespace paddle_dp::models {

/// The files in a folder of images that are left out, besides clutter such as hidden files and backups.
struct Strays {
  /// Counts a number of files, of which `path` is the first.
  void add(const std::string& path, int64_t files = 1);
  /// For the end of a message that no images were found. Empty without strays.
  std::string remark() const;

  int64_t count = 0;
  /// In the order of paths.
  std::string first;
};

/// The images at any depth in `folder`, also behind links, sorted. Those in a format that is not read, and links that
/// lead nowhere, are among them, so that `check_images` refuses them. Other files are added to `strays`.
std::vector<std::string> find_images(const std::filesystem::path& folder, Strays& strays);

/// A folder with a folder of images for each class. Failures are thrown as `FileError`.
struct ClassFolders {
  static ClassFolders scan(const std::filesystem::path& folder);

  /// Moves about `share` of each class into the result, at least one image if the class has two. The choice depends
  /// only on the files' names.
  ClassFolders split_off(double share);
  /// Labelled by their place in `classes`.
  ImageSet images(const std::vector<std::string>& classes) const;
  /// Sorted.
  std::vector<std::string> classes() const;

  std::filesystem::path folder;
  std::map<std::string, std::vector<std::string>> files_of_class;
  Strays strays;
};

}  // namespace paddle_dp::models
