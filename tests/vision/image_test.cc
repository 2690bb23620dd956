#include <gmock/gmock.h>

#include "models/vision/class_folders.h"
#include "models/vision/resnet.h"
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

TEST(Image, ABrokenOrOversizedOneIsNamed) {
  const auto error_in = [](const std::string& file) { return error_of([&] { first_levels(file, 0); }); };
  std::string jpeg = jpeg_of(JCS_RGB, {200, 100, 50}, 64);
  const std::string png = png_of(PNG_FORMAT_RGB, 1, {1, 2, 3});
  EXPECT_THAT(error_in(""), HasSubstr("/image: is empty"));
  EXPECT_THAT(error_in("<html>"), HasSubstr("/image: is neither a JPEG nor a PNG"));
  EXPECT_THAT(error_in(jpeg.substr(0, jpeg.size() - 20)), HasSubstr("/image: is a broken JPEG: Premature end"));
  EXPECT_THAT(error_in(png.substr(0, png.size() - 20)), HasSubstr("/image: is a broken PNG"));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT(error_in(jpeg), HasSubstr("/image: is 60000 by 60000 pixels, and the limit is 128 million"));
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
  for (const char* name : {"cat/more", "dog", ".git", "__MACOSX"}) create_directories(folder.path() / name);
  for (const char* name :
       {"cat/a.JPG", "cat/more/b.Png", "cat/c.jpeg", "dog/a.png", "cat/._a.JPG", "cat/Thumbs.db", "README"})
    folder.write(name, "");
  models::ClassFolders found = models::ClassFolders::scan(folder.path());
  EXPECT_THAT(found.classes(), ElementsAre("cat", "dog"));
  EXPECT_EQ(found.strays, 2);
  const models::ClassFolders held_out = found.split_off(0.1);
  EXPECT_EQ(found.images(found.classes()).size, 3);
  EXPECT_THAT(found.files_of_class["cat"], testing::Not(testing::Contains(held_out.files_of_class.at("cat").at(0))));
  EXPECT_THAT(error_of([&] { found.images({"cat"}); }), HasSubstr("/dog: is not one of the model's 1 classes"));
  create_directory(folder.path() / "emu");
  EXPECT_THAT(error_of([&] { models::ClassFolders::scan(folder.path()); }), HasSubstr("/emu: holds no JPEG or PNG"));
}

TEST(ResNet, TheSmallOneHasTheRecipesParameters) {
  int64_t count = 0;
  for (const Variable& parameter : models::resnet("small", 1, 10, Generator(0)).parameters())
    count += parameter.shape().numel();
  EXPECT_EQ(count, 77'754);
}

}  // namespace
}  // namespace paddle_dp::test
