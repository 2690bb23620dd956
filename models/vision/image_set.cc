#include <atomic>
#include <future>
#include <set>

#include <paddle_dp/programs/vision/image_set.h>

#include "models/datasets/data_folder.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

Image read_unchanged(const ImagePaths& files, int64_t index) {
  const std::string& path = files.paths[index];
  if (files.digests.empty()) return Image::read(path);
  std::optional<ImageFile> file;
  try {
    file.emplace(path);
  } catch (const FileError& error) {
    fail<FileError>("{}; it has gone or changed during the run", error.what());
  }
  require<FileError>(file->digest() == files.digests[index],
                     "{}: has changed during the run, or differs between the hosts", path);
  return file->decode();
}

}  // namespace

ImageSet ImageSet::of(const Tensor& grey_images, const Tensor& labels) {
  return {grey_images.size(0), [grey_images, labels](int64_t index) {
            Image image = Image::blank(grey_images.size(1), grey_images.size(2), 1);
            std::ranges::copy(grey_images.slice(0, index, 1).values<uint8_t>(), image.pixels.get());
            return Sample{std::move(image), labels ? labels.values<uint8_t>()[index] : 0};
          }};
}

ImageSet ImageSet::of(std::vector<std::string> files, std::vector<int64_t> labels) {
  const int64_t size = std::ssize(files);
  labels.resize(size);
  const auto shared = std::make_shared<ImagePaths>(ImagePaths{std::move(files)});
  return {size,
          [shared, labels = std::move(labels)](int64_t index) {
            return Sample{read_unchanged(*shared, index), labels[index]};
          },
          true, shared};
}

std::vector<std::filesystem::path> ImageSet::sources() const {
  return files ? std::vector<std::filesystem::path>(files->paths.begin(), files->paths.end()) : idx_files;
}

std::vector<std::filesystem::path> idx_files_in(const std::filesystem::path& folder, const std::string& part) {
  const std::set<std::filesystem::path> entries(std::filesystem::directory_iterator(folder), {});
  std::vector<std::filesystem::path> files;
  for (const std::string& stem : {part + "-images", part + "-labels"}) {
    // In the order of names, a plain file comes before its compressed copies, as it does for `IdxImages`.
    const auto file = std::ranges::find_if(entries, [&](const std::filesystem::path& path) {
      const std::string name = path.filename();
      return (name.starts_with(stem + "-idx") || name.starts_with(stem + ".idx")) && !is_clutter(path) &&
             !is_directory(path);
    });
    if (file != entries.end()) files.push_back(*file);
  }
  return files;
}

void for_each_index(int64_t count, int threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  const auto take_turns = [&] {
    for (int64_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> others;
  for (int64_t thread = 1; thread < std::min<int64_t>(threads, count); ++thread)
    others.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

NamedTensors ImageDataset::load(const LoadRequest& request) const {
  const int64_t count = std::ssize(request.ids);
  const Tensor images = Tensor::empty({count, format_.height, format_.width, format_.channels});
  const Tensor labels = Tensor::empty({count}, int64);
  for_each_index(count, threads_, [&](int64_t i) {
    const ImageSet::Sample sample = images_.read(request.ids[i]);
    transform_image(sample.image, format_, augmentation_, request.rng.fork(request.ids[i]),
                    images.slice(0, i, 1).values<float>());
    labels.data<int64_t>()[i] = sample.label;
  });
  return {{"images", images.permute({0, 3, 1, 2})}, {"labels", labels}};
}

}  // namespace paddle_dp::models
