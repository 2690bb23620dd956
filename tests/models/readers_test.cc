#include <gmock/gmock.h>
#include <paddle_dp/programs/datasets/idx.h>
#include <paddle_dp/programs/datasets/skip_gram_pairs.h>
#include <paddle_dp/programs/datasets/token_windows.h>

#include "tests/models/sample_files.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Idx, IsReadPlainOrGzipped) {
  const ScratchDir dir;
  const std::string plain = idx_header({2, 2}) + "\1\2\3\4";
  for (const std::string& bytes : {plain, gzipped(plain), gzipped(plain.substr(0, 5)) + gzipped(plain.substr(5))}) {
    EXPECT_TRUE(is_close(models::read_idx(dir.write("x", bytes)), Tensor::from<float>({1, 2, 3, 4}, {2, 2}), 0));
  }
}

TEST(Idx, DamageIsNamed) {
  const ScratchDir dir;
  const auto error_in = [&](const std::string& bytes) {
    return error_of([&] { models::read_idx(dir.write("x", bytes)); });
  };
  const std::string whole = gzipped(idx_header({4}) + "1234");
  EXPECT_THAT(error_in(""), HasSubstr("/x: is not an IDX file"));
  EXPECT_THAT(error_in("<html>"), HasSubstr("is not an IDX file"));
  EXPECT_THAT(error_in(idx_header({2, 2}).substr(0, 9)), HasSubstr("cut off inside its header"));
  EXPECT_THAT(error_in(idx_header({4}) + "123"), HasSubstr("claims [4] elements, but only 3 follow"));
  EXPECT_THAT(error_in(idx_header({4}) + "12345"), HasSubstr("holds more than"));
  EXPECT_THAT(error_in(whole.substr(0, whole.size() - 3)), HasSubstr("gzip stream ends early"));
  EXPECT_THAT(error_in(idx_header({~0U, ~0U, ~0U})), HasSubstr("more than its 16 bytes can hold"));
  EXPECT_THAT(error_in(idx_header({~0U, ~0U, ~0U, 0})), HasSubstr("bytes can hold"));
  EXPECT_THAT(error_in(gzipped(idx_header({1U << 30}))), HasSubstr("but only 0 follow"));
}

TEST(Corpus, SplitsWordsAlikeHoweverTheTextWasSaved) {
  const ScratchDir dir;
  const std::string text = "Café b, CAFÉ\nb; b rare";
  for (const std::string& bytes :
       {text, gzipped(text), std::string("\xEF\xBB\xBF") + "Café\u00a0b — “CAFÉ”\r\nb b rare\r\n"}) {
    const models::Corpus corpus = models::read_corpus(dir.write("text", bytes), 2);
    EXPECT_THAT(corpus.words, ElementsAre("b", "café"));
    EXPECT_THAT(corpus.tokens, ElementsAre(1, 0, 1, 0, 0));
  }
  EXPECT_THAT(error_of([&] { models::read_corpus(dir.write("text", std::string("a\0b\0", 4)), 1); }),
              HasSubstr("UTF-16"));
  EXPECT_THAT(error_of([&] { models::read_corpus(dir.write("text", text), 5); }),
              HasSubstr("0 word(s) that occur 5 times"));
}

TEST(Corpus, ASeparateAccentStaysInItsWord) {
  const ScratchDir dir;
  EXPECT_THAT(models::read_corpus(dir.write("text", "nai\u0308ve art"), 1).words, ElementsAre("nai\u0308ve", "art"));
}

TEST(AliasTable, DrawsInProportion) {
  const models::AliasTable table({5, 0, 1, 4});
  Generator rng{1};
  std::vector<double> shares(4);
  for (int i = 0; i < 20000; ++i) shares[table.draw(rng)] += 1.0 / 20000;
  EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.01), {0.5, 0.0, 0.1, 0.4}));
}

TEST(TokenWindows, LabelsFollowTheTokensAndTheLastTenthIsHeldOut) {
  const ScratchDir dir;
  std::string ids;
  for (int id = 300; id < 340; ++id) ids += {static_cast<char>(id), static_cast<char>(id >> 8)};
  const models::TokenFile file(dir.write("ids", ids), models::TokenFile::Format::ids);
  const auto windows = models::TokenWindows::split(file, 3, false, 100);
  const std::array<int64_t, 1> last{windows.training.size() - 1};
  EXPECT_THAT(windows.training.load({last}).at("labels").to_vector<int64_t>(), ElementsAre(331, 332, 333));
  EXPECT_THAT(windows.held_out.load({std::array<int64_t, 1>{0}}).at("tokens").to_vector<int64_t>(),
              ElementsAre(336, 337, 338));
  EXPECT_THAT(error_of([&] { models::TokenWindows::split(file, 4, true, 100); }),
              HasSubstr("has 40 tokens, too few for a context of 4"));
}

}  // namespace
}  // namespace paddle_dp::test
