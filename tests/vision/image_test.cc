#include <gmock/gmock.h>
#include <paddle_dp/programs/vision/resnet.h>

#include "models/vision/class_folders.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"
#include "tests/vision/encoders.h"

namespace paddle_dp::test {
namespace {

using models::Image;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> first_levels(const std::string& file, int count) {
  const Image image = Image::read(ScratchDir().write("image", file));
  return {image.pixels.get(), image.pixels.get() + count};
}

auto is_near(const std::vector<float>& expected, float tolerance) {
  return testing::Pointwise(testing::FloatNear(tolerance), expected);
}

TEST(Image, EveryKindOfColourBecomesGreyOrRgb) {
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_RGB, 1, {1, 2, 3}), 3), ElementsAre(1, 2, 3));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_GRAY, 2, {7, 9}), 2), ElementsAre(7, 9));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_LINEAR_Y, 2, {7, 7, 200, 200}), 2), ElementsAre(7, 200));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_GA, 2, {7, 255, 0, 51}), 6), ElementsAre(7, 7, 7, 204, 204, 204));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_RGBA, 2, {1, 2, 3, 0, 4, 5, 6, 255}), 6),
              ElementsAre(255, 255, 255, 4, 5, 6));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_RGB_COLORMAP, 2, {1, 0}, {1, 2, 3, 4, 5, 6}), 6),
              ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(first_levels(png_of(PNG_FORMAT_RGBA_COLORMAP, 2, {1, 0}, {1, 2, 3, 0, 4, 5, 6, 255}), 6),
              ElementsAre(4, 5, 6, 255, 255, 255));
  EXPECT_THAT(first_levels(jpeg_of(JCS_RGB, {200, 100, 50}), 3), is_near({200, 100, 50}, 2));
  EXPECT_THAT(first_levels(jpeg_of(JCS_GRAYSCALE, {90}), 2), is_near({90, 90}, 1));
  EXPECT_THAT(first_levels(jpeg_of(JCS_CMYK, {255, 100, 0, 204}), 6), is_near({204, 80, 0, 204, 80, 0}, 2));
}

TEST(Image, WebPIsReadLossyLosslessAndTransparent) {
  EXPECT_THAT(first_levels(webp_of(2, {1, 2, 3, 255, 4, 5, 6, 255}), 6), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(first_levels(webp_of(2, {1, 2, 3, 0, 0, 0, 0, 51}), 6), ElementsAre(255, 255, 255, 204, 204, 204));
  EXPECT_THAT(first_levels(webp_of(1, {200, 100, 50, 255}, false), 3), is_near({200, 100, 50}, 3));
  EXPECT_THAT(first_levels(webp_of(1, {0, 0, 0, 51}, false), 3), is_near({204, 204, 204}, 1));
}

// The stored image is two rows of three grey squares, each of which shows its number from 1 to 6.
constexpr int square = 40;

// The numbers in the squares, row by row.
std::string squares_in(const std::string& file) {
  const Image image = Image::read(ScratchDir().write("image", file));
  std::string numbers;
  for (int64_t y = square / 2; y < image.height; y += square) {
    if (!numbers.empty()) numbers += '/';
    for (int64_t x = square / 2; x < image.width; x += square)
      numbers += std::to_string((image.pixels[(y * image.width + x + 1) * image.channels - 1] + 20) / 40);
  }
  return numbers;
}

TEST(Image, IsTurnedAsItsExifOrientationSays) {
  std::vector<uint8_t> grey, rgba;
  for (int y = 0; y < 2 * square; ++y) {
    for (int x = 0; x < 3 * square; ++x) {
      grey.push_back(40 * (1 + y / square * 3 + x / square));
      rgba.insert(rgba.end(), {0, 0, grey.back(), 255});
    }
  }
  const std::string jpeg = jpeg_of(JCS_GRAYSCALE, 3 * square, 2 * square, grey);
  const std::string png = png_of(PNG_FORMAT_RGBA, 3 * square, rgba, {}, 2 * square);
  const std::string webp = webp_of(3 * square, rgba);
  const std::string header("Exif\0\0", 6);
  // 0 and 9 are not orientations.
  const std::array upright{"123/456",  "123/456",  "321/654",  "654/321",  "456/123",
                           "14/25/36", "41/52/63", "63/52/41", "36/25/14", "123/456"};
  for (int orientation = 0; orientation < 10; ++orientation) {
    const std::string exif = exif_of(orientation);
    int variant = 0;
    for (const std::string& file :
         {jpeg_with_app1(jpeg, header + exif),
          jpeg_with_app1(jpeg_with_app1(jpeg, header + exif_of(orientation, true)), "XMP comes first"),
          png_with_exif(png, exif, "IDAT"), png_with_exif(png, exif, "IEND"), webp_with_exif(webp, exif),
          webp_with_exif(webp, header + exif)})
      EXPECT_EQ(squares_in(file), upright[orientation]) << orientation << " in variant " << variant++;
  }
  EXPECT_EQ(squares_in(jpeg_with_app1(jpeg, header + exif_of(6).substr(0, 13))), "123/456");
}

// The message, which the quick check and the decoder must agree on.
std::string error_in(const std::string& bytes) {
  const ScratchDir folder;
  const models::ImageFile file(folder.write("image", bytes));
  std::string error = error_of([&] { file.decode(); });
  EXPECT_EQ(error_of([&] { file.check(); }), error);
  return error;
}

TEST(Image, ABrokenOrOversizedOneIsNamed) {
  std::string jpeg = jpeg_of(JCS_RGB, {200, 100, 50}, 64);
  std::string png = png_of(PNG_FORMAT_RGB, 1, {1, 2, 3});
  const std::string webp = webp_of(1, {1, 2, 3, 255}, false);
  EXPECT_THAT(error_in(""), HasSubstr("/image: is empty"));
  EXPECT_THAT(error_in("<html>"), HasSubstr("/image: is not a JPEG, PNG or WebP image"));
  EXPECT_THAT(error_in(jpeg.substr(0, jpeg.size() - 20)), HasSubstr("/image: is a broken JPEG: Premature end"));
  EXPECT_THAT(error_in(jpeg.substr(0, jpeg.size() - 20) + std::string(9999, '\0')), HasSubstr("is a broken JPEG"));
  EXPECT_THAT(error_in(png.substr(0, png.size() - 20)), HasSubstr("/image: is a broken PNG: it is cut off"));
  EXPECT_THAT(error_in(webp.substr(0, webp.size() - 4)), HasSubstr("/image: is a broken WebP"));
  for (const std::string& whole : {jpeg + "a video", png + "a note", png.substr(0, png.size() - 12), webp + "a note"})
    EXPECT_EQ(error_in(whole), "no error");
  png[png.find("IDAT") + 8] ^= 1;
  EXPECT_THAT(error_in(png), HasSubstr("/image: is a broken PNG"));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT(error_in(jpeg), HasSubstr("/image: is 60000 by 60000 pixels, and the limit is 128 million"));
}

TEST(Image, AFormatThatIsNotReadIsNamed) {
  using namespace std::string_literals;
  for (const auto& [start, format] : {std::pair{"\0\0\0\30ftypheic"s, "HEIC"},
                                      {"\0\0\0\40ftypavif"s, "AVIF"},
                                      {"II*\0\10\0\0\0"s, "TIFF or camera RAW"},
                                      {"BM\1\2\0\0\0\0\0\0"s, "BMP"},
                                      {"GIF89a"s, "GIF"},
                                      {"\xFF\x0A"s, "JPEG XL"}})
    EXPECT_THAT(error_in(start), HasSubstr("/image: is in the "s + format + " format, which is not read"));
}

TEST(ImageSet, AFileThatChangesOrGoesAfterItsCheckIsAnError) {
  const ScratchDir folder;
  const std::string path = folder.write("a.png", png_of(PNG_FORMAT_GRAY, 1, {1}));
  const models::ImageSet set = models::ImageSet::of(std::vector{path});
  set.files->digests = {models::ImageFile(path).digest()};
  EXPECT_EQ(set.read(0).image.pixels[0], 1);
  folder.write("a.png", png_of(PNG_FORMAT_GRAY, 1, {2}));
  EXPECT_THAT(error_of([&] { set.read(0); }), HasSubstr("a.png: has changed during the run"));
  std::filesystem::remove(path);
  EXPECT_THAT(error_of([&] { set.read(0); }), HasSubstr("it has gone or changed during the run"));
}

TEST(ImageSet, KnowsWhichIdxFilesAreRead) {
  const ScratchDir folder;
  for (const char* name : {"train-images-idx3-ubyte.bak", "train-images-idx3-ubyte.gz", "train-images-1.txt",
                           "train-labels.idx1-ubyte", "train-labels.idx1-ubyte.gz", "t10k-labels-idx1-ubyte"})
    folder.write(name, "");
  EXPECT_THAT(models::idx_files_in(folder.path(), "train"),
              ElementsAre(folder.path() / "train-images-idx3-ubyte.gz", folder.path() / "train-labels.idx1-ubyte"));
}

std::vector<float> transformed(const std::vector<uint8_t>& square, int64_t side, const models::ImageFormat& format,
                               const models::Augmentation& augmentation = {}, uint64_t seed = 0) {
  const Image image = Image::blank(std::ssize(square) / side, side, 1);
  std::ranges::copy(square, image.pixels.get());
  std::vector<float> out(format.channels * format.height * format.width);
  models::transform_image(image, format, augmentation, Generator(seed), out);
  return out;
}

TEST(Transform, CropsTheCentreResizesAndStandardises) {
  EXPECT_THAT(transformed({9, 0, 51, 9, 9, 102, 255, 9}, 4, {1, 2, 2}), is_near({0, 0.2, 0.4, 1}, 1e-6));
  EXPECT_THAT(transformed({0, 102, 255, 51}, 2, {1, 1, 1}), is_near({0.4}, 1e-6));
  EXPECT_THAT(transformed({255}, 1, {3, 1, 1, true}), is_near({2.2489, 2.4286, 2.64}, 1e-4));
}

TEST(Transform, FlipsAboutHalfOfTheImages) {
  int flipped = 0;
  for (int seed = 0; seed < 100; ++seed) flipped += transformed({0, 255}, 2, {1, 1, 2}, {.flip = true}, seed)[0] == 1;
  EXPECT_NEAR(flipped, 50, 15);
}

TEST(ImageDataset, AugmentationDependsOnTheSampleAndNotOnItsBatchOrThread) {
  const Tensor images = Generator(1).uniform({1, 9, 7}, 0, 255).to(uint8).broadcast_to({3, 9, 7}).contiguous();
  models::ImageSet set = models::ImageSet::of(images);
  set.is_encoded = true;
  const auto load = [&](const std::vector<int64_t>& ids, int row) {
    const models::ImageDataset dataset(set, {1, 4, 4}, {.crop = true, .flip = true});
    return dataset.load({ids, Generator(5)}).at("images").slice(0, row, 1).to_vector<float>();
  };
  EXPECT_EQ(load({0, 1, 2}, 2), load({2}, 0));
  EXPECT_NE(load({1}, 0), load({2}, 0));
}

TEST(ClassFolders, LeaveOutStrayFilesAndSplitEachClass) {
  const ScratchDir folder;
  for (const char* name : {"cat/more", "dog", "dog/.ipynb_checkpoints", ".git", "__MACOSX"})
    create_directories(folder.path() / name);
  for (const char* name :
       {"cat/a.JPG", "cat/more/b.Png", "cat/c.jpeg", "dog/a.png", "dog/.ipynb_checkpoints/a.png", "cat/._a.JPG",
        "cat/Thumbs.db", "README", "cat/a.JPG~", "cat/.a.JPG.crc", "cat/boxes.json", "cover.png"})
    folder.write(name, "");
  models::ClassFolders found = models::ClassFolders::scan(folder.path());
  EXPECT_THAT(found.classes(), ElementsAre("cat", "dog"));
  EXPECT_EQ(found.strays.count, 2);
  EXPECT_EQ(found.strays.first, folder / "cat/boxes.json");
  const models::ClassFolders held_out = found.split_off(0.1);
  EXPECT_EQ(found.images(found.classes()).size, 3);
  EXPECT_THAT(found.files_of_class["cat"], testing::Not(testing::Contains(held_out.files_of_class.at("cat").at(0))));
  EXPECT_THAT(error_of([&] { found.images({"cat"}); }), HasSubstr("/dog: is not one of the model's 1 classes"));
  create_directory(folder.path() / "emu");
  EXPECT_THAT(error_of([&] { models::ClassFolders::scan(folder.path()); }), HasSubstr("/emu: holds no images"));
}

TEST(ClassFolders, NoImageIsLeftOutForItsNameItsFormatOrALink) {
  const ScratchDir folder;
  for (const char* name : {"cat", "elsewhere"}) create_directories(folder.path() / name);
  folder.write("cat/a", jpeg_of(JCS_GRAYSCALE, {0}));
  folder.write("cat/b.dat", "GIF89a");
  folder.write("cat/c.HEIC", "");
  folder.write("cat/c.png.gz", "");
  folder.write("cat/notes.txt", "BMW in the background");
  folder.write("elsewhere/d.webp", "");
  std::filesystem::create_directory_symlink("../elsewhere", folder / "cat/linked");
  std::filesystem::create_directory_symlink("../cat", folder / "elsewhere/back");
  std::filesystem::create_directory_symlink("..", folder / "cat/up");
  std::filesystem::create_symlink("gone", folder / "cat/missing.jpg");
  models::Strays strays;
  EXPECT_THAT(models::find_images(folder / "cat", strays),
              ElementsAre(folder / "cat/a", folder / "cat/b.dat", folder / "cat/c.HEIC", folder / "cat/c.png.gz",
                          folder / "cat/linked/d.webp", folder / "cat/missing.jpg"));
  EXPECT_EQ(strays.count, 1);
}

TEST(ResNet, TheSmallOneHasTheRecipesParameters) {
  int64_t count = 0;
  for (const Variable& parameter : models::resnet("small", 1, 10, Generator(0)).parameters())
    count += parameter.shape().numel();
  EXPECT_EQ(count, 77'754);
}

}  // namespace
}  // namespace paddle_dp::test
