#include <regex>

#include <gmock/gmock.h>
#include <paddle_dp/click_metrics.h>

#include "tests/ctr/logs.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

const std::string feed_slots = R"(
  batch_size: 32
  multi_slot_desc {
    slots { name: "words" type: "uint64" is_used: true }
    slots { name: "spare" type: "uint64" }
    slots { name: "dense" type: "float" is_dense: true is_used: true shape: -1 shape: 2 }
    slots { name: "click" type: "uint64" is_used: true }
  })";

std::vector<models::Sample> read_slots(const std::string& text, const std::vector<std::string>& prefixes = {},
                                       const std::string& feed = feed_slots) {
  return samples_in(text,
                    models::slot_schema(models::TextSource::in_memory("feed", feed), prefixes, {log_of(text)}, {}));
}

std::vector<models::Sample> read_pairs(const std::string& text) {
  return samples_in(text, models::pair_schema(Communicator::alone(), {log_of(text)}, {}));
}

TEST(Slots, ReadWhole64BitIdsDenseNumbersAndTheLabel) {
  const auto samples = read_slots("3 18446744073709551615 4294967295 0 1 9 2 0.5 -2 1 1\r\n\n1 0  2 8 8\t2 1 2 1 0");
  ASSERT_EQ(samples.size(), 2);
  ASSERT_EQ(samples[0].ids.size(), 3);
  EXPECT_NE(samples[0].ids[0], samples[0].ids[1]);
  EXPECT_EQ(samples[0].ids[2], samples[1].ids.at(0));
  EXPECT_THAT(samples[0].numbers, testing::ElementsAre(0.5, -2));
  EXPECT_TRUE(samples[0].clicked && !samples[1].clicked);
}

TEST(Slots, InMemoryFeedsDropZerosAndHavePrefixes) {
  const auto samples = read_slots("1 id7 1 000000000000de03000000000000002a 2 0 5 1 9 2 0 0 1 0", {"ins_id", "logkey"},
                                  "name: \"MultiSlotInMemoryDataFeed\"" + feed_slots);
  EXPECT_EQ(samples.at(0).ids.size(), 1);
  EXPECT_EQ(samples[0].cmatch_rank, CmatchRank::parse("222_3").packed());
}

TEST(Slots, ADenseSlotWithoutAShapeFollowsTheFirstLineAndOtherFloatsAreSummed) {
  const std::string feed = R"(multi_slot_desc {
    slots { name: "a" type: "float" is_used: true is_dense: true }
    slots { name: "b" type: "float" is_used: true }
    slots { name: "label" type: "float" is_used: true } })";
  EXPECT_EQ(listed(read_slots("2 1 2 3 1 2 4 1 1.0", {}, feed)), "1 [1 2 7]\n");
}

TEST(Slots, ADescriptionMayHaveNoBreakSpaces) {
  const std::string line = "1 7 1 9 2 0.5 -2 1 1";
  const std::string pasted = std::regex_replace(feed_slots, std::regex(" "), "\u00a0");
  EXPECT_EQ(read_slots(line, {}, pasted).at(0).ids, read_slots(line).at(0).ids);
}

TEST(Slots, BadLinesAndDescriptionsAreNamed) {
  const auto error_in = [](const std::string& line) {
    return error_of([&] { read_slots("1 1 1 1 2 1 1 1 1\n" + line); });
  };
  EXPECT_THAT(error_in("0 1 1 2 1 1 1 1"), HasSubstr("log: line 2, slot 1 ('words'): '0' is not a count"));
  EXPECT_THAT(error_in("99999999999 1"), HasSubstr("'99999999999' is not a count"));
  EXPECT_THAT(error_in("3 1 1"), HasSubstr("the line ends after 2 of 3 values"));
  EXPECT_THAT(error_in("1 1 1 1"), HasSubstr("slot 3 ('dense'): the line ends before"));
  EXPECT_THAT(error_in("1 18446744073709551616 1 1 2 1 1 1 1"), HasSubstr("is not an id"));
  EXPECT_THAT(error_in("1 1 1 1 1 1 1 1"), HasSubstr("has 1 value(s), but it is dense, with 2"));
  EXPECT_THAT(error_in("1 1 1 1 2 1 1 2 1 1"), HasSubstr("slot 4 ('click'): '1' is a second value"));
  EXPECT_THAT(error_in("1 1 1 1 2 1 1 1 1 1 5"), HasSubstr("'1 5' follows the last of 4 slots"));
  EXPECT_THAT(error_of([] { read_slots("", {}, "multi_slot_desc {\n slots { name: 3"); }), HasSubstr("feed: line 2"));
  EXPECT_THAT(error_of([] { read_slots("", {}, R"(multi_slot_desc { slots { name: "a" type: "int" } })"); }),
              HasSubstr("has the type 'int'"));
}

TEST(Pairs, MayRepeatBeMissingAndComeInAnyOrder) {
  const auto samples = read_pairs("click:1 dense:0.5 dense:2 7:11 7:12 8:a\n8:a Dense:1 click:0 dense:3\n");
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(samples[0].ids.size(), 3);
  EXPECT_EQ(samples[1].ids, std::vector{samples[0].ids[2]});
  EXPECT_THAT(samples[1].numbers, testing::ElementsAre(1, 3));
  EXPECT_TRUE(samples[0].clicked && !samples[1].clicked);
}

TEST(Pairs, BadLinesAreNamed) {
  const auto error_in = [](const std::string& line) {
    return error_of([&] { read_pairs("click:1 dense:1 dense:2\n" + line); });
  };
  EXPECT_THAT(error_in("click:1 oops"), HasSubstr("log: line 2: pair 2, 'oops', is not name:value"));
  EXPECT_THAT(error_in("7:1"), HasSubstr("line 2: has no 'click'"));
  EXPECT_THAT(error_in("click:1 dense:1"), HasSubstr("has 1 value(s) of 'dense', and other lines have 2"));
}

TEST(Pairs, EveryRankLearnsTheNamesOfAllFiles) {
  run_ranks(2, [](const Communicator& world) {
    EXPECT_EQ(models::pair_schema(world, {log_of("click:1 a:1\n"), log_of("click:0 b:1\n")}, {}).fields, 2);
  });
}

TEST(Formats, AreToldApart) {
  EXPECT_EQ(models::guess_format(log_of("click:1 a:1\n")), models::LogFormat::pairs);
  EXPECT_EQ(models::guess_format(log_of("2 11 12 1 0.5 1 1\n")), models::LogFormat::slots);
  for (const char* text : {"1\t2\t3\n", "1, 2, 3\n", "12:30,1:2 a\n"})
    EXPECT_EQ(models::guess_format(log_of(text)), models::LogFormat::csv) << text;
}

}  // namespace
}  // namespace paddle_dp::test
