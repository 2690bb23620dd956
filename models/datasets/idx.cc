// The format: two zero bytes, a type, the number of axes, each axis' size as a big-endian uint32, then the elements.
#include <endian.h>

#include <paddle_dp/ops.h>
#include <paddle_dp/programs/datasets/idx.h>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp::models {
namespace {

Shape read_idx_header(InputFile& file) {
  constexpr char unsigned_bytes = 0x08;
  std::array<char, 4> magic{};
  const bool is_idx =
      file.read(magic) == magic.size() && magic[0] == 0 && magic[1] == 0 && magic[3] > 0 && magic[3] <= Shape::max_rank;
  require<FileError>(is_idx, "{}: is not an IDX file", file.path());
  require<FileError>(magic[2] == unsigned_bytes,
                     "{}: has the IDX type {:#04x}, but only unsigned bytes, 0x08, are read", file.path(),
                     static_cast<uint8_t>(magic[2]));
  Shape shape;
  for (int axis = 0; axis < magic[3]; ++axis) {
    uint32_t size = 0;
    require<FileError>(file.read({reinterpret_cast<char*>(&size), sizeof size}) == sizeof size,
                       "{}: is cut off inside its header", file.path());
    shape.push_back(be32toh(size));
  }
  return shape;
}

// Archive tools on some systems unpack `x-idx3-ubyte.gz` as `x.idx3-ubyte`.
std::optional<std::filesystem::path> find_idx(const std::filesystem::path& folder, const std::string& stem, int axes) {
  for (const char separator : {'-', '.'}) {
    for (const char* suffix : {"", ".gz", ".zst", ".bz2", ".xz"}) {
      std::filesystem::path path = folder / fmt::format("{}{}idx{}-ubyte{}", stem, separator, axes, suffix);
      if (exists(path) && !is_directory(path)) return path;
    }
  }
  return std::nullopt;
}

std::string path_of_idx(const std::filesystem::path& folder, const std::string& stem, int axes) {
  require<FileError>(is_directory(folder), "{}: is not a folder; {}", folder.string(),
                     folder == fashion_mnist_folder ? "install dataset-fashion-mnist, or give --data"
                                                    : "--data takes the folder that holds the four IDX files");
  const std::optional<std::filesystem::path> path = find_idx(folder, stem, axes);
  require<FileError>(path.has_value(), "{}: holds no {}-idx{}-ubyte, plain or .gz, .zst, .bz2 or .xz", folder.string(),
                     stem, axes);
  return *path;
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  InputFile file(path);
  const Shape shape = read_idx_header(file);
  double claimed = 1;
  for (const int64_t size : shape) claimed *= static_cast<double>(std::max<int64_t>(size, 1));
  if (is_regular_file(path) && !file.is_compressed()) {
    require<FileError>(claimed <= static_cast<double>(file_size(path)),
                       "{}: is cut off: its header claims {} elements, more than its {} bytes can hold", file.path(),
                       shape, file_size(path));
  }
  require<FileError>(claimed <= 0x1p40, "{}: its header claims {} elements, and the limit is 2^40", file.path(), shape);
  const Tensor bytes = file.read_up_to(shape.numel() + 1);
  require<FileError>(bytes.numel() >= shape.numel(),
                     "{}: is cut off: its header claims {} elements, but only {} follow", file.path(), shape,
                     bytes.numel());
  require<FileError>(bytes.numel() == shape.numel(), "{}: holds more than the {} elements that its header claims",
                     file.path(), shape);
  return bytes.reshape(shape);
}

Tensor read_idx_images(const std::filesystem::path& path) {
  Tensor images = read_idx(path);
  require<FileError>(images.rank() == 3 && images.numel() > 0, "{}: holds {} elements, not [images, height, width]",
                     path.string(), images.shape());
  return images;
}

bool holds_idx_images(const std::filesystem::path& folder) { return find_idx(folder, "train-images", 3).has_value(); }

IdxImages::IdxImages(const std::filesystem::path& folder, const std::string& part)
    : image_path_(path_of_idx(folder, part + "-images", 3)),
      label_path_(path_of_idx(folder, part + "-labels", 1)),
      images_(read_idx_images(image_path_)),
      labels_(read_idx(label_path_)) {
  require<FileError>(labels_.shape() == Shape{size()}, "{}: holds {} labels, but {} holds {} images", label_path_,
                     labels_.shape(), image_path_, size());
}

int64_t IdxImages::largest_label() const { return std::ranges::max(labels_.values<uint8_t>()); }

void IdxImages::require_fit(int64_t height, int64_t width, int64_t classes) const {
  require<FileError>(this->height() == height && this->width() == width,
                     "{}: holds images of {} by {}, but the model takes {} by {}", image_path_, this->height(),
                     this->width(), height, width);
  require<FileError>(largest_label() < classes, "{}: holds the label {}, but the model's classes are 0 to {}",
                     label_path_, largest_label(), classes - 1);
}

NamedTensors IdxImages::load(const LoadRequest& request) const {
  const Tensor ids = Tensor::from(std::vector(request.ids.begin(), request.ids.end()));
  return {{"images", (unsqueeze(embedding(images_, ids), 1) / 255).value()},
          {"labels", embedding(labels_, ids).value().to(int64)}};
}

}  // namespace paddle_dp::models
