#include "runtime/base/file.h"

#include <gmock/gmock.h>

#include "runtime/core/sampled_digest.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

namespace fs = std::filesystem;

TEST(ReplacingFile, KeepsTheModeAndTheLinksOfWhatItReplaces) {
  const ScratchDir dir;
  for (const int mode : {0600, 0664, 0750}) {
    fs::permissions(dir.write("file", "old"), static_cast<fs::perms>(mode));
    replace_file(dir / "file", "new");
    EXPECT_EQ(fs::status(dir / "file").permissions(), static_cast<fs::perms>(mode));
  }
  for (const std::string target : {"file", "not yet there"}) {
    fs::create_symlink(target, dir / ("to " + target));
    replace_file(dir / ("to " + target), "through");
    EXPECT_EQ(read_file(dir / target), "through");
  }
}

TEST(ReplacingFile, DeletesOnlyTheAbandonedDraftsOfItsOwnFile) {
  const ScratchDir dir;
  ReplacingFile live(dir / "m.bin");
  const std::string abandoned = dir.write("m.bin.4711.partial", "");
  const std::array others{dir.write("m.bin.mine.partial", ""), dir.write("n.bin.4711.partial", ""),
                          dir.write("m.bin.partial", "")};
  check_writable(dir / "m.bin");
  EXPECT_FALSE(fs::exists(abandoned));
  for (const std::string& other : others) EXPECT_TRUE(fs::exists(other)) << other;
  live.write("whole");
  live.commit();
  EXPECT_EQ(read_file(dir / "m.bin"), "whole");
}

TEST(SampledDigest, ReadsAllOfSmallDataAndOnlyItsBudgetOfTerabytes) {
  for (const int64_t size : {int64_t{0}, int64_t{1'000'001}, int64_t{1} << 42}) {
    constexpr int64_t budget = 4 << 20;
    int64_t bytes = 0, end = 0;
    Checksum checksum;
    add_sampled(checksum, size, budget, [&](int64_t offset, int64_t length) {
      EXPECT_GE(offset, end);
      bytes += length, end = offset + length;
      return std::string();
    });
    EXPECT_EQ(bytes, std::min(size, budget));
    EXPECT_EQ(end, size);
  }
}

}  // namespace
}  // namespace paddle_dp::test
