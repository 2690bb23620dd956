#include <gmock/gmock.h>
#include <paddle_dp/programs/ctr/click_files.h>
#include <paddle_dp/programs/ctr/click_log.h>

#include "tests/ctr/logs.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST(ClickFiles, AFolderStandsForItsDataAlone) {
  const ScratchDir dir;
  for (const char* name :
       {"b.csv", "a.csv.xz", "Thumbs.db", "README.md", "b.csv.crc", "b.csv~", "b.bak", "_logs", "feed"})
    dir.write(name, "");
  const auto files = models::ClickFiles::find({dir.path()}, {dir / "b.bak"}, {}, dir / "feed");
  EXPECT_THAT(files.data, testing::ElementsAre(dir / "a.csv.xz", dir / "b.csv"));
  EXPECT_THAT(files.test, testing::ElementsAre(dir / "b.bak"));
  EXPECT_EQ(files.skipped.size(), 6);
  dir.write("a.csv", "");
  EXPECT_THAT(error_of([&] { models::ClickFiles::find({dir.path()}, {}, {}, ""); }),
              HasSubstr("a.csv.xz: seems to be a copy of"));
}

TEST(ClickFiles, OneThatChangesBetweenTwoPassesIsAnError) {
  const ScratchDir dir;
  const auto source = models::texts_of({dir.write("log", "click,a\n1,a\n")}, "")[0];
  EXPECT_EQ(models::LineReader(source).next(), "click,a");
  dir.write("log", "click,a\n1,a\n0,b\n");
  EXPECT_THAT(error_of([&] { models::LineReader(source).next(); }), HasSubstr("log: has changed during the run"));
}

TEST(ClickLog, MinusOneIsNoClickOnlyWhereZeroIsNot) {
  const auto survey = [](const std::string& text) {
    const Communicator world = Communicator::alone();
    return models::ClickLog::survey(world, models::LogInput::of(world, {log_of(text)}),
                                    models::csv_schema({log_of(text)}, {}), models::Labels::read);
  };
  EXPECT_EQ(survey("click,a\n1,a\n-1,b\n").samples(), 2);
  EXPECT_THAT(error_of([&] { survey("click,a\n1,a\n-1,b\n0,c\n"); }), HasSubstr("1 sample(s) have the label -1"));
}

}  // namespace
}  // namespace paddle_dp::test
