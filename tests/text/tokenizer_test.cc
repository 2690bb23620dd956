#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Tokenizer, BpeMergesInTheFilesOrderWithinWords) {
  const Tokenizer bpe = tokenizer_of(tiny_bpe());
  EXPECT_THAT(bpe.encode("cat cat's<end> c").ids, ElementsAre('c', 257, 258, '\'', 's', 259, 256));
  EXPECT_THAT(bpe.encode("cat cat").starts_word, ElementsAre(true, false, true));
  EXPECT_EQ(bpe.decode(std::vector<int64_t>{258, 259, 9999}), " cat");
  EXPECT_EQ(bpe.decode(std::vector<int64_t>{258, 259}, {.special_tokens = true}), " cat<end>");
  EXPECT_EQ(bpe.decode(bpe.encode("a\xFF").ids), "a\uFFFD");
  EXPECT_EQ(bpe.encode(std::string(50'000, 'a') + 't').ids.size(), 50'000);
}

TEST(Tokenizer, ALongWordMergesAsItsPartsDoEvenIfMergesAreOutOfOrder) {
  const Tokenizer bpe = Tokenizer::parse(R"({"model": {"vocab": {"a": 0, "b": 1, "x": 2, "ab": 3, "aba": 4, "bb": 5},
                                                       "merges": ["ab a", "a b", "b b"]}})");
  Generator rng{2};
  std::string word;
  std::vector<int64_t> expected;
  while (word.size() < 6000) {
    std::string part = "x";
    for (int i = 0; i < 30; ++i) part += "ab"[rng.below(2)];
    word += part;
    std::ranges::copy(bpe.encode(part).ids, std::back_inserter(expected));
  }
  EXPECT_TRUE(bpe.encode(word).ids == expected);
}

TEST(Tokenizer, AnyTextComesBackFromBytesWholeOrStreamed) {
  const Tokenizer bpe = tokenizer_of(tiny_bpe());
  const std::vector<std::string> pieces{" ", "cat", "\n", "é", "中", "😀", "'s", "7", std::string(1, '\0')};
  Generator rng{1};
  for (int trial = 0; trial < 50; ++trial) {
    std::string text, streamed;
    for (int64_t i = rng.below(12); i > 0; --i) text += pieces[rng.below(std::ssize(pieces))];
    const std::vector<int64_t> ids = bpe.encode(text).ids;
    TextStream stream(bpe);
    for (const int64_t id : ids) streamed += stream.add(id);
    EXPECT_EQ(bpe.decode(ids), text);
    EXPECT_EQ(streamed + stream.finish(), text);
  }
}

TEST(Tokenizer, WordPieceNormalisesAndCutsTheLongerTextOfAPair) {
  const Tokenizer bert = tokenizer_of(tiny_wordpiece());
  EXPECT_THAT(bert.encode("CAFÉS, un\u00ADlikely filmx[MASK]中文").ids,
              ElementsAre(2, 14, 8, 11, 15, 16, 17, 1, 4, 18, 19, 3));
  const EncodedText pair = bert.encode_pair("a very good film", "bad", {.max_tokens = 6});
  EXPECT_THAT(pair.ids, ElementsAre(2, 9, 10, 3, 6, 3));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 0, 1, 1));
  EXPECT_TRUE(pair.was_cut);
  EXPECT_FALSE(bert.encode("bad", {.max_tokens = 3}).was_cut);
  EXPECT_EQ(bert.decode(bert.encode("Good films.").ids), "good films.");
  EXPECT_EQ(TextStream(bert, std::vector<int64_t>{5}).add(7), " film");
  EXPECT_THAT(error_of([&] { bert.encode("bad", {.max_tokens = 2}); }), HasSubstr("leaves no room"));
}

TEST(Tokenizer, UnigramTakesTheLikeliestSpellingAndJoinsUnknownCharacters) {
  const Tokenizer unigram = Tokenizer::parse(R"({"normalizer": {"type": "NFKC"},
      "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}, "decoder": {"type": "Metaspace", "replacement": "▁"},
      "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["▁", -1], ["▁fi", -9], ["f", -2], ["in", -2], ["n", -2], ["i", -5]]}})");
  EXPECT_THAT(unigram.encode("ﬁn xyn").ids, ElementsAre(1, 3, 4, 1, 0, 5));
  EXPECT_EQ(unigram.decode(unigram.encode("fin fi").ids), "fin fi");
}

TEST(Tokenizer, WhatItLacksIsRefusedByName) {
  const auto refusal = [](const char* patch) {
    nlohmann::json file = tiny_bpe();
    file.merge_patch(nlohmann::json::parse(patch));
    return error_of([&] { tokenizer_of(file); });
  };
  EXPECT_THAT(refusal(R"({"normalizer": {"type": "Nmt"}})"), HasSubstr("tokenizer.json: has the normalizer 'Nmt'"));
  EXPECT_THAT(refusal(R"({"pre_tokenizer": {"type": "UnicodeScripts"}})"), HasSubstr("pre_tokenizer 'UnicodeScripts'"));
  EXPECT_THAT(refusal(R"({"decoder": {"type": "CTC"}})"), HasSubstr("decoder 'CTC'"));
  EXPECT_THAT(refusal(R"({"model": {"type": "WordLevel"}})"), HasSubstr("model 'WordLevel'"));
  EXPECT_THAT(refusal(R"({"model": {"dropout": 0.1}})"), HasSubstr("BPE dropout"));
  EXPECT_THAT(refusal(R"({"model": {"merges": ["a zz"]}})"), HasSubstr("needs the token 'zz'"));
  EXPECT_THAT(refusal(R"({"model": {"vocab": {"x": 99999999999}}})"), HasSubstr("ids must be from 0"));
  EXPECT_THAT(refusal(R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}})"),
              HasSubstr("damaged"));
  EXPECT_THAT(refusal(R"({"model": {"vocab": {"x": 1e90}}})"), HasSubstr("in the place of a whole number"));
  EXPECT_THAT(error_of([] { Tokenizer::parse(R"({"model": )"); }), HasSubstr("tokenizer.json: is damaged"));
}

}  // namespace
}  // namespace paddle_dp::test
