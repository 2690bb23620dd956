#include <cmath>

#include <gmock/gmock.h>
#include <paddle_dp/click_metrics.h>

#include "tests/support/errors.h"
#include "tests/support/ranks.h"

namespace paddle_dp::test {
namespace {

using Predictions = std::vector<std::pair<double, bool>>;

double sorted_auc(const Predictions& predictions) {
  std::array<std::vector<double>, 2> classes;
  for (const auto& [probability, clicked] : predictions) classes[clicked].push_back(probability);
  std::ranges::sort(classes[0]);
  double pairs = 0;
  for (const double click : classes[1]) {
    const auto [first, last] = std::equal_range(classes[0].begin(), classes[0].end(), click);
    pairs += static_cast<double>(first - classes[0].begin()) + static_cast<double>(last - first) / 2;
  }
  return pairs / static_cast<double>(classes[0].size() * classes[1].size());
}

Scores scores_on(int ranks, const Predictions& predictions, int64_t buckets = 1'000'000) {
  Scores scores;
  run_ranks(ranks, [&](const Communicator& world) {
    AucCalculator calculator(buckets);
    for (size_t i = world.rank(); i < predictions.size(); i += ranks)
      calculator.add(predictions[i].first, predictions[i].second);
    const Scores found = calculator.finish(world);
    if (world.rank() == 0) scores = found;
  });
  return scores;
}

TEST(Auc, AgreesWithSortingAndHasTheSameBitsOnAnyNumberOfRanks) {
  for (const double typical_logit : {0, -7}) {
    Generator rng(5);
    Predictions predictions;
    for (int i = 0; i < 30'000; ++i) {
      const double probability = 1 / (1 + std::exp(-typical_logit - 2 * rng.normal()));
      predictions.emplace_back(i % 10 == 0 ? 0.25 : probability, rng.uniform() < probability);
    }
    const double auc = scores_on(1, predictions).at("auc");
    EXPECT_NEAR(auc, sorted_auc(predictions), 1e-4);
    EXPECT_EQ(scores_on(3, predictions).at("auc"), auc);
  }
}

TEST(Auc, TellsTinyProbabilitiesApart) {
  for (const double scale : {1e-7, 1e-200}) {
    Generator rng(6);
    Predictions predictions;
    for (int i = 0; i < 2000; ++i) {
      const double place = rng.uniform();
      predictions.emplace_back(place * scale, rng.uniform() < place);
    }
    EXPECT_NEAR(scores_on(1, predictions).at("auc"), sorted_auc(predictions), 1e-3);
  }
}

TEST(GroupAuc, WeighsEachGroupThatHasBothLabelsByItsSamples) {
  // The AUCs are 1 of two samples, and (0.5 + 0 + 1 + 1) / 4 of four. The last group has no click.
  const std::vector<int64_t> groups{-1, 7, 7, -1, 7, 7, 3, 3};
  const std::vector<float> logits{2, 1, 1, 1, 5, 3, 0, 1}, labels{1, 1, 0, 0, 1, 0, 0, 0};
  for (const int ranks : {1, 3}) {
    run_ranks(ranks, [&](const Communicator& world) {
      GroupAuc metric;
      const auto own = [&](const auto& all) { return own_part(world, Tensor::from(all)); };
      metric.add(own(logits), {{{"groups", own(groups)}, {"labels", own(labels)}}, own(groups)});
      EXPECT_EQ(metric.finish(world), (Scores{{"group_auc", (2 + 4 * 0.625) / 6}, {"groups", 2}}));
    });
  }
}

TEST(Auc, ComesWithErrorsAndRates) {
  const Scores scores = scores_on(5, {{1, true}, {0.5, true}, {0.5, false}, {0.5, true}}, 100);
  const Scores expected{{"auc", 2.0 / 3}, {"mae", 0.375},       {"rmse", std::sqrt(0.1875)},
                        {"size", 4},      {"actual_ctr", 0.75}, {"predicted_ctr", 0.625},
                        {"copc", 1.2},    {"bucket_error", 0}};
  EXPECT_EQ(scores, expected);
}

TEST(Auc, BucketErrorWeighsTheWindowsThatHoldEnoughSamples) {
  Predictions predictions;
  for (int i = 0; i < 1000; ++i) predictions.emplace_back(0.5, i < 600);
  for (int i = 0; i < 3000; ++i) predictions.emplace_back(0.25, i < 750);
  for (int i = 0; i < 10; ++i) predictions.emplace_back(0.125, true);
  EXPECT_NEAR(scores_on(1, predictions, 1024).at("bucket_error"), 0.2 * 1000 / 4000, 1e-12);
}

TEST(Auc, IsUndefinedWithoutBothClassesOrWithANan) {
  for (const Predictions& predictions : {Predictions{}, {{0.3, true}}, {{0.3, false}}, {{NAN, true}, {0.3, false}}})
    EXPECT_TRUE(std::isnan(scores_on(1, predictions, 10).at("auc")));
  EXPECT_THAT(error_of([] { AucCalculator().add(1.5, true); }), testing::HasSubstr("1.5 is not a probability"));
}

TEST(ClickMetric, SelectsByMaskCmatchAndRank) {
  const auto entry = [](const char* text, bool ignore_rank = false) { return CmatchRank::parse(text, ignore_rank); };
  std::vector<int64_t> places;
  for (const char* text : {"222_1", "222_2", "223_2", "9_1"}) places.push_back(entry(text).packed());
  const Batch batch{{{"labels", Tensor::from<float>({1, 0, 0, 1})},
                     {"masks", Tensor::from<int64_t>({7, 0, 1, 1})},
                     {"cmatch_ranks", Tensor::from(places)}},
                    Tensor::zeros({4}, int64)};
  const auto scores_of = [&](const ClickMetricOptions& options, const Tensor& logits = Tensor::zeros({4})) {
    ClickMetric metric(options);
    metric.add(logits, batch);
    return metric.finish(Communicator::alone());
  };
  EXPECT_EQ(scores_of({.prefix = "masked_", .mask_field = "masks"}).at("masked_size"), 3);
  EXPECT_EQ(scores_of({.entries = {entry("222_1"), entry("222_1"), entry("223_1")}}).at("size"), 1);
  EXPECT_EQ(scores_of({.entries = {entry("222", true)}}).at("size"), 2);
  EXPECT_EQ(scores_of({.mask_field = "masks", .entries = {entry("222_9", true)}}).at("size"), 1);
  const Scores tasks = scores_of({.entries = {entry("222_1"), entry("223_2")}},
                                 Tensor::from<float>({50, -50, 0, 0, 50, -50, 0, 0}, {4, 2}));
  EXPECT_EQ(tasks.at("size"), 2);
  EXPECT_NEAR(tasks.at("mae"), 0, 1e-9);
  EXPECT_THAT(error_of([&] { entry("222"); }), testing::HasSubstr("has no rank"));
  EXPECT_THAT(error_of([&] { entry("222_256"); }), testing::HasSubstr("is not a cmatch"));
}

}  // namespace
}  // namespace paddle_dp::test
