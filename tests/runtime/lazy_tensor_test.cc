#include <fstream>

#include <gmock/gmock.h>
#include <paddle_dp/random.h>

#include "runtime/core/deferred.h"
#include "runtime/core/deferred_file.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST(DeferredTensor, HasTheGeneratorsNumbersInAnyRangeAndLeavesItsLaterOnesAlone) {
  Generator eager{3};
  Generator deferring = eager.deferred();
  for (const bool is_normal : {false, true, false}) {
    const auto draw = [&](Generator& rng) { return is_normal ? rng.normal({3, 5}, 1, 2) : rng.uniform({3, 5}, -1, 4); };
    const Tensor expected = draw(eager), deferred = draw(deferring);
    for (const int64_t first : {0, 3, 8})
      EXPECT_TRUE(is_close(recipe_of(deferred)->make({first, 7}), expected.reshape({15}).slice(0, first, 7), 0));
    EXPECT_TRUE(is_close(deferred.transpose(0, 1), expected.transpose(0, 1), 0));
  }
  EXPECT_EQ(deferring.bits(), eager.bits());
}

TEST(DeferredTensor, TakesMemoryOnlyWhenUsedAndThenKeepsWhatIsWritten) {
  const int64_t before = memory_use(cpu).live_bytes;
  Generator rng = Generator{1}.deferred();
  const Tensor source = rng.uniform({200, 100}, 1, 2), target = rng.normal({100, 200});
  target.copy_from(source.transpose(0, 1));
  const Tensor narrow = deferred_or_converted(target, bfloat16, cpu);
  EXPECT_EQ(memory_use(cpu).live_bytes, before);

  const Tensor expected = Generator{1}.uniform({200, 100}, 1, 2).transpose(0, 1);
  source.fill(0);
  EXPECT_TRUE(is_close(target, expected, 0));
  target[1].fill(7);
  target.values<float>()[0] = 9;
  EXPECT_THAT(target.slice(0, 0, 2).slice(1, 0, 1).to_vector<float>(), testing::ElementsAre(9, 7));
  EXPECT_TRUE(is_close(narrow, expected.to(bfloat16), 0));
}

TEST(DeferredFile, OutlastsItsPathAndNoticesAWrite) {
  const ScratchDir folder;
  Generator rng{1};
  const Safetensors saved{{{"a", rng.normal({700, 500})}, {"b", rng.normal({600, 500})}, {"c", rng.normal({5})}}};
  for (const std::optional<EncryptionKey>& key : {std::optional<EncryptionKey>{}, std::optional(EncryptionKey{})}) {
    save_safetensors(folder / "w", saved, key);
    const NamedTensors tensors = defer_safetensors(folder / "w", key).tensors;
    std::filesystem::remove(folder / "w");
    EXPECT_TRUE(is_close(peek(tensors.at("b")[599]), saved.tensors.at("b")[599], 0));
    EXPECT_TRUE(is_close(tensors, saved.tensors, 0));
  }
  save_safetensors(folder / "w", saved);
  const Tensor unread = defer_safetensors(folder / "w", {}).tensors.at("a");
  std::filesystem::last_write_time(folder / "w", {});
  EXPECT_THAT(error_of([&] { unread.clone(); }), HasSubstr("has changed while it was being read"));
}

TEST(ConvertedOnUse, KeepsNoCopyAndNoticesAChange) {
  const Tensor narrow = Generator{1}.normal({6, 4}).to(bfloat16);
  const int64_t before = memory_use(cpu).live_bytes;
  const Tensor wide = converted_on_use(narrow.transpose(0, 1), float32);
  EXPECT_TRUE(is_close(wide.slice(0, 1, 2), narrow.transpose(0, 1).slice(0, 1, 2), 0));
  EXPECT_EQ(memory_use(cpu).live_bytes, before);
  EXPECT_THAT(error_of([&] { wide.fill(0); }), HasSubstr("cannot be written"));
  narrow.fill(1);
  EXPECT_THAT(error_of([&] { wide.clone(); }), HasSubstr("has been changed"));
}

}  // namespace
}  // namespace paddle_dp::test
