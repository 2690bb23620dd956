#pragma once

#include "models/vision/image_set.h"

namespace paddle_dp::models {

/// The files at any depth in `folder` that are named as JPEG or PNG, in any case, sorted. Hidden files and folders are
/// left out. Other files are counted in `strays`.
std::vector<std::string> find_images(const std::filesystem::path& folder, int64_t& strays);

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
  int64_t strays = 0;
};

}  // namespace paddle_dp::models
