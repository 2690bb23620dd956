#include <cmath>

#include <gmock/gmock.h>

#include "tests/ctr/logs.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using models::ColumnChoices;
using testing::HasSubstr;

const ColumnChoices shop_columns{.label = "bought", .numeric = {"price"}};
const std::string shop = "bought,price,city,item\n1,2.5,Rome,hat\n0,,Oslo,\n0,-40,New York,cap\n";

std::vector<models::Sample> read_csv(const std::string& text, const ColumnChoices& choices = shop_columns) {
  return samples_in(text, models::csv_schema({log_of(text)}, choices));
}

std::string csv_error(const std::string& text, const ColumnChoices& choices = shop_columns) {
  return error_of([&] { read_csv(text, choices); });
}

TEST(Csv, ReadsLabelsNumbersAndIds) {
  const auto samples = read_csv(shop + "1,3,hat,hat\n");
  ASSERT_EQ(samples.size(), 4);
  EXPECT_TRUE(samples[0].clicked);
  EXPECT_FALSE(samples[1].clicked);
  EXPECT_EQ(samples[0].numbers, std::vector{2.5});
  EXPECT_TRUE(std::isnan(samples[1].numbers[0]));
  EXPECT_EQ(samples[0].ids[1], samples[3].ids[1]);
  EXPECT_NE(samples[3].ids[0].key, samples[3].ids[1].key);
}

TEST(Csv, FilesAsPeopleSaveThemGiveTheSameSamples) {
  for (const char* variant : {
           "bought,price,city,item\r\n1,2.5,Rome,hat\r\n0,,Oslo,\r\n0,-40,New York,cap\r\n",
           "bought,price,city,item\r1,2.5,Rome,hat\r0,,Oslo,\r0,-40,New York,cap\r",
           "\xEF\xBB\xBF\"bought\",price,city,item\n1,2.5,Rome,hat\n0,,Oslo,\n0,-40,New York,cap",
           "sep=;\nbought;price;city;item\n1;2,5;Rome;hat\n0;;Oslo;\n0;-40;New York;cap\n",
           "bought\tprice\tcity\titem\n1\t2.5\tRome\that\n0\t\tOslo\t\n0\t-40\tNew York\tcap\n",
           "bought , price , city , item\n \"1\" , 2.5, Rome ,hat\n0,\"\",\"Oslo\", \n0,-40, \"New York\",cap\n",
           "\n\nbought,price,city,item\n,,,\n1,2.5,Rome,hat\n  \n0,NA,Oslo,\n\n0,-4e1,New York,cap\n\n",
           "Sales,,,\nMay, 2024\n\nbought,price,city,item\n1,2.5,Rome,hat\n0,?,Oslo,\n0,-40,New York,cap\n",
           "Item,CITY,Price,Bought\nhat,Rome,+2.5,TRUE\n,Oslo,,no\ncap,New York,-40,0.0\n",
           ",bought,price,city,item,\n0,1,2.5,Rome,hat,\n1,0,,Oslo,,\n2,0,-40,New York,cap,\n",
       }) {
    EXPECT_EQ(listed(read_csv(variant)), listed(read_csv(shop))) << variant;
    EXPECT_EQ(listed(samples_in(variant, models::csv_schema({log_of(shop)}, shop_columns))), listed(read_csv(shop)));
  }
}

TEST(Csv, QuotesHoldDelimitersAndLineEndsAndMayStandInsideACell) {
  EXPECT_EQ(read_csv(shop + "1,1,\"Rome, \"\"old\"\"\ntown\",hat\n1,1,Oslo,3.5\" disk\n0,1,Oslo,5\" disk\n").size(), 6);
}

TEST(Csv, WithoutAHeaderColumnsGoByNumberFromOneOrFromZero) {
  const std::string text = "39, Clerk, <=50K\n50, Nurse, >50K\n38, ?, <=50K\n";
  const models::Schema schema = models::csv_schema({log_of(text)}, {.label = "3", .numeric = {"1"}});
  const auto samples = samples_in(text, schema);
  ASSERT_EQ(samples.size(), 3);
  EXPECT_TRUE(!samples[0].clicked && samples[1].clicked);
  EXPECT_EQ(listed(read_csv(text, {.label = "2", .numeric = {"0"}})), listed(samples));
  EXPECT_THAT(csv_error(text, {.numeric = {"1"}}),
              HasSubstr("--label. In the first rows, these have at most two values: 3"));
  EXPECT_TRUE(read_csv(text, {.label = "3", .positive = "<=50K"})[0].clicked);
  EXPECT_EQ(listed(samples_in("|a title\n39, Clerk, <=50K.\n50, Nurse, >50K.\n38, ?, <=50K.\n", schema)),
            listed(samples));
  EXPECT_EQ(listed(samples_in("age,job,income\n" + text, schema)), listed(samples));
  EXPECT_EQ(samples_in("50, Nurse\n", schema, models::Labels::unused).at(0).ids, samples[1].ids);
  EXPECT_THAT(csv_error(text, {.label = "income"}), HasSubstr("has no header with the column 'income'"));
}

TEST(Csv, AWholeNumberIsOneIdWithOrWithoutItsPoint) {
  const auto samples = read_csv("bought,price,zip\n1,1,13\n0,1,13.0\n");
  EXPECT_EQ(samples.at(0).ids, samples.at(1).ids);
}

TEST(Csv, SaysWhatItSkips) {
  const models::Schema schema = models::csv_schema({log_of(shop)}, shop_columns);
  const auto reader =
      models::open_csv(log_of("Sales\nbought;price;city;item;note\n1;77.516;a;b;c\n"), schema, models::Labels::read);
  EXPECT_THAT(reader->notes(),
              testing::ElementsAre(HasSubstr("line 1 is taken as a title"), HasSubstr("('note') is new to the model")));
}

TEST(Csv, TheClickIsTheLabelThatTheOtherNegates) {
  const std::vector<std::pair<std::string, std::string>> labels{{"click", "no_click"},
                                                                {"Clicked", "Not clicked"},
                                                                {"click", "NoClick"},
                                                                {"click", "non-click"},
                                                                {"clicked", "unclicked"},
                                                                {"clicked", "no click"},
                                                                {"view", "no_view"},
                                                                {"Y", "N"},
                                                                {"t", "f"},
                                                                {"positive", "negative"},
                                                                {">=5", "<5"}};
  for (const auto& [yes, no] : labels) {
    const auto rare = read_csv(fmt::format("{},a\n{},a\n{},a\n", yes, no, no), {.label = "1"});
    EXPECT_TRUE(rare.size() == 3 && rare[0].clicked && !rare[1].clicked) << yes;
    const auto common = read_csv(fmt::format("{},a\n{},a\n{},a\n", no, yes, yes), {.label = "1"});
    EXPECT_TRUE(common.size() == 3 && !common[0].clicked && common[1].clicked) << yes;
  }
  for (const char* text : {"bought,a\nskipped,a\n", "good,a\nbad,a\n", "2,a\n1,a\n", ">5,a\n<9,a\n"})
    EXPECT_THAT(csv_error(text, {.label = "1"}), HasSubstr("--positive")) << text;
  EXPECT_TRUE(read_csv("bought,a\nskipped,a\n", {.label = "1", .positive = "Bought"}).at(0).clicked);
  EXPECT_TRUE(read_csv("no_click,a\nclick,a\n", {.label = "1", .positive = "no_click"}).at(0).clicked);
}

TEST(Csv, AMarkThatCouldSeparateThousandsIsAskedFor) {
  const auto price = [](const std::string& rows, const std::string& decimal = "") {
    return read_csv("click;price\n" + rows, {.numeric = {"price"}, .decimal = decimal}).at(0).numbers.at(0);
  };
  EXPECT_THAT(error_of([&] { price("1;77.516\n0;980\n"); }), HasSubstr("'77.516' depends on which mark"));
  EXPECT_THAT(csv_error("bought\tprice\n1\t2,5\n0\t1.234\n"), HasSubstr("--decimal comma"));
  EXPECT_EQ(price("1;77.516\n0;0.5\n"), 77.516);
  EXPECT_EQ(price("1;77.516\n", "point"), 77.516);
  EXPECT_EQ(price("1;77.516\n", "comma"), 77516);
  EXPECT_EQ(price("1;-1.234.567,5\n", "comma"), -1234567.5);
  EXPECT_EQ(price("1;1,234.5\n", "point"), 1234.5);
  EXPECT_THAT(error_of([&] { price("1;2.5\n", "comma"); }), HasSubstr("'2.5'"));
}

TEST(Csv, MeasurementsAreNotHashedUnasked) {
  std::string text = "click,price\n";
  for (int i = 0; i < 30; ++i) text += fmt::format("{},{}.5\n", i % 2, i);
  EXPECT_THAT(read_csv(text, {}).at(3).numbers, testing::ElementsAre(3.5));
  EXPECT_EQ(read_csv(text, {.categorical = {"price"}}).at(0).ids.size(), 1);
}

TEST(Csv, TimesAndPricesAreFoundByTheirValuesAndNames) {
  using models::Role;
  const auto role_of = [](const std::string& name, const std::function<std::string(int64_t)>& cell) {
    std::string text = name.empty() ? "" : "click," + name + '\n';
    for (int64_t i = 0; i < 60; ++i) text += fmt::format("{},{}\n", i % 2, i == 7 ? "" : cell(i * 37 % 60));
    return models::csv_schema({log_of(text)}, {.label = "1"}).columns.at(1).role;
  };
  const auto from = [](int64_t first) { return [=](int64_t i) { return std::to_string(first + 1000 * i); }; };
  for (const char* name : {"timestamp", "eventTime", "created_at", ""})
    EXPECT_EQ(role_of(name, from(1'700'000'000)), Role::time);
  EXPECT_EQ(role_of("ts", from(1'700'000'000'000)), Role::time);
  EXPECT_EQ(role_of("when", [](int64_t i) { return fmt::format("2024-01-31T10:{:02}:00Z", i); }), Role::time);
  for (const char* name : {"price_cents", "watch_time"}) EXPECT_EQ(role_of(name, from(5)), Role::numbers);
  for (const char* name : {"user", "time_id", "candidate"}) EXPECT_EQ(role_of(name, from(1'700'000'000)), Role::ids);
  EXPECT_EQ(role_of("priceCents", [](int64_t) { return "199"; }), Role::numbers);
  EXPECT_EQ(role_of("item_code", [](int64_t i) { return fmt::format("119.{:02}", i); }), Role::ids);
  for (const char* form : {"{}/02/2024", "${}.99", "{}.5 kg", "{}.50 €"}) {
    EXPECT_THAT(error_of([&] { role_of("x", [&](int64_t i) { return fmt::format(fmt::runtime(form), i); }); }),
                HasSubstr("or list it in --categorical"))
        << form;
  }
  for (const char* name : {"item", "price_level", ""}) EXPECT_EQ(role_of(name, from(5)), Role::ids);
}

TEST(Csv, ATimeIsTheSameHoweverItIsWritten) {
  const auto samples = read_csv(
      "click,t\n1,1706740200\n1,1706740200000\n1,2024-01-31 22:30:00\n1,2024/1/31 10:30 PM\n"
      "1,31.01.2024 22:30\n1,\"Jan 31, 2024 22:30\"\n1,2024-01-31T22:30:00.000+08:00\n0,2024-02-07 23:00\n0,\n",
      {.time = {"t"}});
  for (int i = 0; i < 7; ++i) {
    EXPECT_EQ(samples.at(i).numbers, std::vector{1706740200.0});
    EXPECT_EQ(samples.at(i).ids, samples[0].ids);
  }
  EXPECT_NE(samples.at(7).ids.at(0), samples[0].ids.at(0));  // Another hour, of the same day of the week.
  EXPECT_EQ(samples.at(7).ids.at(1), samples[0].ids.at(1));
  EXPECT_TRUE(samples.at(8).ids.empty());
  EXPECT_THAT(csv_error("click,t\n1,31/01/2024\n", {.time = {"t"}}),
              HasSubstr("line 2, column 2 ('t'): '31/01/2024' is not a time"));
}

// Saved models depend on it, and the manual gives it. Python's xxhash has computed these.
TEST(Csv, TheIdOfAValueNeverChanges) {
  const auto samples = read_csv("click,Genres\n1, Comedy | 13.0 ||\n", {.multi = {"genres"}});
  EXPECT_EQ(listed(samples), "1 [] 0:506c3d1d47c0eede 0:edf674f1e7aba1e4\n");
}

TEST(Csv, ASampleToPredictIsNotSkippedAsATitle) {
  const models::Schema schema = models::csv_schema({log_of(shop)}, shop_columns);
  EXPECT_THAT(error_of([&] { samples_in(",Rome,\n1,Oslo,hat\n", schema, models::Labels::unused); }),
              HasSubstr("line 1: could be a title or a sample"));
}

TEST(Csv, CriteosLayoutNeedsNoFlags) {
  std::string row = "1";
  for (int i = 0; i < 39; ++i) row += i < 13 ? "\t7" : i % 2 == 0 ? "\t05db9164" : "\t";
  const models::Schema schema = models::csv_schema({log_of(row + '\n' + row)}, {});
  EXPECT_EQ(schema.numbers, 13);
  EXPECT_EQ(schema.fields, 26);
  EXPECT_TRUE(samples_in(row, schema).at(0).clicked);
}

TEST(Csv, WhatIsAmbiguousOrBrokenIsNamed) {
  EXPECT_THAT(csv_error(shop + "1,cheap,a,b"), HasSubstr("log: line 5, column 2 ('price'): 'cheap' is not a finite"));
  EXPECT_THAT(csv_error(shop + "1,\"1,234\",a,b"), HasSubstr("line 5, column 2 ('price'): '1,234'"));
  EXPECT_THAT(csv_error(shop + "1,1e39,a,b"), HasSubstr("'1e39' is not a finite"));
  EXPECT_THAT(csv_error(shop + "2,1,a,b"), HasSubstr("line 5, column 1 ('bought'): '2' is not a label"));
  EXPECT_THAT(csv_error(shop + ",1,a,b"), HasSubstr("line 5, column 1 ('bought'): '' is a missing label"));
  EXPECT_THAT(csv_error(shop + "1,1,a"), HasSubstr("line 5: has 3 column(s), where 4 are expected"));
  EXPECT_THAT(csv_error(shop + "1,1,a,b,c"), HasSubstr("line 5: has 5 column(s)"));
  EXPECT_THAT(csv_error(shop + "1,1,\"a,b\n1,1,a,b\n"), HasSubstr("line 5, column 3: a quote is never closed"));
  EXPECT_THAT(csv_error(shop + "1,1,\"a,b\n1,1,\"a,b\n"), HasSubstr("line 5, column 3: a quote"));
  EXPECT_THAT(csv_error("bought,price,a,A\n1,1,1,1\n"), HasSubstr("two columns named 'a'"));
  EXPECT_THAT(csv_error(shop, {.label = "sold"}), HasSubstr("has no column 'sold'; it has 'bought' 'price'"));
  EXPECT_THAT(csv_error("label,click\na,1\n", {}), HasSubstr("'label' and 'click' could be the label"));
  EXPECT_THAT(csv_error("1,a,1\n0,b,0\n", {}), HasSubstr("name it with --label"));
  EXPECT_THAT(csv_error("1,2\n0,1,a,b\n1,1,a,b\n0,1,a,c\n", {.label = "1"}), HasSubstr("line 1: has 2 column(s)"));
  EXPECT_THAT(csv_error(std::string("\xFF\xFE") + shop), HasSubstr("UTF-16"));
  const models::Schema schema = models::csv_schema({log_of(shop)}, shop_columns);
  EXPECT_THAT(error_of([&] { samples_in("bought,price,city\n1,1,a\n", schema); }),
              HasSubstr("lacks the column 'item'"));
}

TEST(Csv, LinesAndColumnsHaveLimits) {
  const models::Schema schema = models::csv_schema({log_of(shop)}, shop_columns);
  std::string rows = shop;
  for (int i = 0; i < 200; ++i) rows += "1,1,a,b\n";
  EXPECT_THAT(error_of([&] { samples_in(rows + std::string(17 << 20, 'x'), schema); }),
              HasSubstr("line 205: is longer than the limit of 16 MiB"));
  EXPECT_THAT(csv_error(rows + "1" + std::string(20'000, ',')), HasSubstr("more columns than the limit of 16384"));
}

}  // namespace
}  // namespace paddle_dp::test
