#include <gmock/gmock.h>

#include "models/text/encoder_job/classes.h"
#include "models/text/encoder_job/masked_windows.h"
#include "models/text/job/completions.h"
#include "models/text/job/corpus_tokens.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {
namespace {

using models::LabelledTexts;
using models::TokenFile;
using testing::ElementsAre;
using testing::HasSubstr;

class TextFiles : public testing::Test {
 protected:
  models::TextInput input(const std::string& bytes) const { return {dir.write("x", bytes), ""}; }
  LabelledTexts table(const std::string& bytes, const models::EncoderFlags& flags = {},
                      LabelledTexts::Labels labels = LabelledTexts::Labels::needed) const {
    return LabelledTexts::read(dir.write("x", bytes), flags, {}, labels);
  }
  static std::string shown(const LabelledTexts& texts) {
    std::string all;
    for (const LabelledTexts::Row& row : texts.rows) {
      for (const std::string& text : row.texts) all += text + '|';
      all += row.label + ';';
    }
    return all;
  }
  static std::vector<int64_t> all_of(const TokenFile& file) {
    std::vector<int64_t> ids(file.size());
    file.read(std::array<int64_t, 1>{0}, file.size(), ids.data());
    return ids;
  }

  const ScratchDir dir;
};

TEST_F(TextFiles, ALongTextGetsTheTokensThatItWouldGetWhole) {
  nlohmann::json adds_space = tiny_bpe();
  adds_space["normalizer"] = {{"type", "Prepend"}, {"prepend", " "}};
  std::string clean, from_windows = "\xEF\xBB\xBF";
  while (clean.size() < 270'000) {
    clean += "a cat, é\n\n";
    from_windows += "a cat, é\r\n\r\n";
  }
  for (const Tokenizer& tokenizer : {tokenizer_of(tiny_bpe()), tokenizer_of(adds_space)})
    EXPECT_TRUE(all_of(tokens_of_text(tokenizer, input(from_windows))) == tokenizer.encode(clean).ids);
}

TEST_F(TextFiles, ATokenFileOfVersionOneSaysItsWidthAndItsLength) {
  using namespace std::string_literals;
  const std::string stored = "PDP-TOK1\4\0\0\0\0\0\2\0tokenize\1\0\1\0\7\0\0\0\2\0\0\0\0\0\0\0"s;
  const auto read = [&](const std::string& bytes) {
    return all_of(TokenFile(dir.write("x", bytes), TokenFile::Format::ids));
  };
  EXPECT_THAT(read(stored), ElementsAre(65537, 7));
  EXPECT_THAT(error_of([&] { read(stored.substr(0, stored.size() - 4)); }), HasSubstr("is cut off"));
  EXPECT_THAT(error_of([&] { read(stored + stored); }), HasSubstr("joined to another file"));

  nlohmann::json wide = tiny_bpe();
  wide["model"]["vocab"]["at"] = 70'000;
  EXPECT_THAT(all_of(tokens_of_text(tokenizer_of(wide), input("cat"))), ElementsAre('c', 70'000));
}

TEST_F(TextFiles, OnlyACompletionHasLabelsAndALongPromptLosesItsStart) {
  const models::Completions pairs(input("{\"prompt\": \"wxyz\", \"completion\": \" cat\"}\n\n"),
                                  tokenizer_of(tiny_bpe()), 259);
  const models::TokenSample whole = pairs.samples(5).at(0), cut = pairs.samples(3).at(0);
  EXPECT_THAT(whole.tokens, ElementsAre('w', 'x', 'y', 'z', 258));
  EXPECT_THAT(whole.marks, ElementsAre(ignored_label, ignored_label, ignored_label, 258, 259));
  EXPECT_THAT(cut.tokens, ElementsAre('y', 'z', 258));
  EXPECT_TRUE(cut.was_cut && !whole.was_cut);
  nlohmann::json adds_space = tiny_bpe();
  adds_space["normalizer"] = {{"type", "Prepend"}, {"prepend", " "}};
  const models::Completions spaced(input(R"({"prompt": "a", "completion": " cat"})"
                                         "\n"
                                         R"({"prompt": "a", "completion": "t"})"),
                                   tokenizer_of(adds_space), 259);
  EXPECT_THAT(spaced.samples(9).at(0).tokens, ElementsAre(' ', 'a', 258));
  EXPECT_THAT(spaced.samples(9).at(1).tokens, ElementsAre(' ', 'a', 't'));
  const auto refusal = [&](const char* lines) {
    return error_of([&] { models::Completions(input(lines), tokenizer_of(tiny_bpe()), 259); });
  };
  EXPECT_THAT(refusal(R"({"messages": []})"),
              HasSubstr("needs the keys 'prompt' and 'completion', but has 'messages'"));
  EXPECT_THAT(refusal("{\"prompt\": \"a\", \"completion\": \"b\"}\n{\"prompt\": \"a\"}"),
              HasSubstr("line 2: needs one text"));
}

TEST_F(TextFiles, ATableReadsAlikeHoweverItWasSaved) {
  for (const char* bytes :
       {"text,label\n\"\"\"a\"\", b\",1\n\"c\"\"\",0\n",
        "\xEF\xBB\xBFReviews;;\r\n\r\nId;Label;Text\r\n7;1;\"\"\"a\"\", b\"\r\n;;\r\n8;0; \"c\"\"\"\r\n",
        "sentence\tlabel\n\"a\", b\t1\nc\"\t0", "text\tlabel\n\"\"\"a\"\", b\"\t1\ntext\tlabel\n\"c\"\"\"\t0\n",
        "{\"label\": 1, \"review\": \"\\\"a\\\", b\"}\n{\"review\": \"c\\\"\", \"label\": \"0\"}"})
    EXPECT_EQ(shown(table(bytes)), "\"a\", b|1;c\"|0;") << bytes;
  EXPECT_EQ(shown(table("text\tlabel\n\"a\t1\nb\"\t0\n")), "\"a|1;b\"|0;");
  EXPECT_EQ(shown(table("text,label\n\"a\nb\",1\n")), "a\nb|1;");
  EXPECT_EQ(shown(table("a\tfact\nb\tquestion\n", {.text = {"1"}, .label = "2"})), "a|fact;b|question;");
  EXPECT_EQ(shown(table("b\tquestion\nc\tquestion\n", {.text = {"1"}, .label = "2"})), "b|question;c|question;");
  EXPECT_EQ(
      shown(LabelledTexts::read(dir.write("x", "id,text,label\nx,a,0\n"), {}, {"1"}, LabelledTexts::Labels::needed)),
      "a|0;");
  EXPECT_EQ(shown(table(",review,label\n0,a,b\n")), "a|b;");
  EXPECT_EQ(shown(table("premise,hypothesis,label\na,b,c\n")), "a|b|c;");
  EXPECT_EQ(shown(table("x,a\ny,b\n", {.text = {"2"}, .label = "1"})), "a|x;b|y;");
  EXPECT_EQ(shown(table("well, yes\n\nno, never\n", {}, LabelledTexts::Labels::unused)), "well, yes|;no, never|;");
  EXPECT_EQ(shown(table("text\nwell, yes\nno, never\n", {}, LabelledTexts::Labels::unused)), "well, yes|;no, never|;");
}

TEST_F(TextFiles, ATablesFaultsAreNamedWithTheirLine) {
  const auto refusal = [&](const char* bytes) { return error_of([&] { models::Classes{table(bytes)}; }); };
  EXPECT_THAT(refusal("text,label\na,0\nb, c,1\n"), HasSubstr("line 3: has 3 cell(s), and the table has 2"));
  EXPECT_THAT(refusal("text,label\na,0\nb,\n"), HasSubstr("line 3: has no label"));
  EXPECT_THAT(refusal("text,stars\na,0\n"), HasSubstr("--label. Its columns: 'text', 'stars'"));
  EXPECT_THAT(refusal("title,body,label\na,b,0\n"), HasSubstr("with --text"));
  EXPECT_THAT(refusal("text,label\na,0\nb,0.5\n"), HasSubstr("line 3: the label '0.5' is not a whole number"));
  EXPECT_THAT(refusal("text,label\na,0\nb,1\nc,N/A\n"), HasSubstr("line 4: the label 'N/A' is a word"));
  EXPECT_THAT(refusal("text,label\na,x\nb,X\n"), HasSubstr("needs two classes"));
  EXPECT_THAT(refusal("text,label\na,0\nb,1\nTotal,7\n"), HasSubstr("line 4: the last row's label is far above"));
  EXPECT_THAT(refusal("id,label\n1,0\n2,1\n"), HasSubstr("the column 'id' holds no text"));
  EXPECT_THAT(models::Classes(table("text,label\na,Bé.\nb,be\u0301\nc,bé\nd,bé\ne,a\n")).names(),
              ElementsAre("a", "bé"));
  EXPECT_THAT(refusal("text,label\na,x\nb,NaN\n"), HasSubstr("line 3: the label 'NaN' marks a missing value"));
  EXPECT_THAT(models::Classes(table("text,label\na,010\nb,007\n")).names(), ElementsAre("007", "010"));
  EXPECT_THAT(error_of([&] {
                LabelledTexts::read(dir.write("x.csv", "review\ngood\n"), {}, {}, LabelledTexts::Labels::unused);
              }),
              HasSubstr("its first row is 'review'"));
  EXPECT_THAT(refusal("[{\"text\": 1}]"), HasSubstr("is one JSON array"));
  EXPECT_THAT(models::Classes(table("text,label\na,10\nb,9.0\nc,9\n")).names(), ElementsAre("9", "10"));
}

TEST_F(TextFiles, WordsAreMaskedWholeAtTheRateAndInBertsProportions) {
  const Tokenizer bert = tokenizer_of(tiny_wordpiece());
  std::string text;
  for (int i = 0; i < 1000; ++i) text += "unlikely films 中文 good ";  // 8 tokens
  const auto words = std::make_shared<const models::WordTokens>(input(text), bert);
  const models::MaskedWindows windows(words, bert, {.mask_id = 4, .max_tokens = 82}, 0, 8000);
  const std::vector<int64_t> all = arange(windows.size()).to_vector<int64_t>();
  NamedTensors batch = windows.load({all});
  const std::vector<int64_t> tokens = batch["tokens"].to_vector<int64_t>(),
                             labels = batch["labels"].to_vector<int64_t>();
  double chosen = 0, masked = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (labels[i] == ignored_label) continue;
    ++chosen;
    masked += tokens[i] == 4 ? 1 : 0;
    const std::map<int64_t, int64_t> next_in_word{{15, 16}, {16, 17}, {7, 8}, {18, 19}};
    EXPECT_TRUE(!next_in_word.contains(labels[i]) || labels[i + 1] == next_in_word.at(labels[i])) << i;
    EXPECT_FALSE(bert.is_special(labels[i]));
  }
  EXPECT_NEAR(chosen / 8000, 0.15, 0.015);
  EXPECT_NEAR(masked / chosen, 0.8, 0.05);
  EXPECT_EQ(windows.load({std::array<int64_t, 1>{1}}).at("tokens").to_vector<int64_t>(),
            std::vector(tokens.begin() + 82, tokens.begin() + 164));
}

}  // namespace
}  // namespace paddle_dp::test
