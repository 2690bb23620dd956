#include "models/ctr/job/statistics.h"

#include <cmath>

#include <gmock/gmock.h>
#include <paddle_dp/programs/ctr/model_card.h>
#include <paddle_dp/random.h>

#include "models/ctr/exported_numbers.h"
#include "tests/ctr/logs.h"
#include "tests/support/ranks.h"

namespace paddle_dp::test {
namespace {

TEST(Moments, AreExactOnAnyNumberOfRanks) {
  for (const int ranks : {1, 3}) {
    run_ranks(ranks, [](const Communicator& world) {
      models::Moments moments(6);
      const std::array<std::array<double, 6>, 4> rows{{{-3, 4e15 + 1, 0.1, NAN, -0x1p127, 0x1p-140},
                                                       {5, 4e15 - 1, 0.1, NAN, 0, 0},
                                                       {NAN, 4e15 + 1, 0.1, NAN, NAN, NAN},
                                                       {NAN, 4e15 - 1, 0.1, NAN, NAN, NAN}}};
      for (int row = world.rank(); row < 4; row += world.size()) {
        for (int number = 0; number < 6; ++number) moments.add(number, rows[row][number]);
      }
      const models::Moments::Result found = moments.finish(world);
      EXPECT_THAT(found.means, testing::ElementsAre(1, 4e15, 0.1, 0, -0x1p126, 0x1p-141));
      EXPECT_THAT(found.deviations, testing::ElementsAre(4, 1, 0, 0, 0x1p126, 0x1p-141));
    });
  }
}

TEST(Moments, AgreeWithTwoPassesAtEveryScale) {
  Generator rng(1);
  for (int exponent = -100; exponent <= 100; ++exponent) {
    models::Moments moments(1);
    std::vector<double> values(32);
    const double centre = 1000 * rng.normal();
    long double mean = 0, variance = 0;
    for (double& value : values) {
      value = std::ldexp(centre + rng.normal(), exponent);
      moments.add(0, value);
      mean += value / 32;
    }
    for (const double value : values) variance += (value - mean) * (value - mean) / 32;
    const models::Moments::Result found = moments.finish(Communicator::alone());
    EXPECT_NEAR(found.means[0] / mean, 1, 1e-13);
    EXPECT_NEAR(found.deviations[0] / std::sqrt(variance), 1, 1e-13);
  }
}

std::vector<float> inputs_for(const models::Encoding& encoding, double number) {
  return encoding.batch_of({{.numbers = {number}}})["numbers"].to_vector<float>();
}

TEST(Encoding, ANumberThatNeverVariedCannotSwampTheOthers) {
  EXPECT_THAT(inputs_for({.means = {1.7e9}, .deviations = {0}}, 1.7e9), testing::ElementsAre(0));
  EXPECT_THAT(inputs_for({.means = {1.7e9}, .deviations = {0}}, 1.7e9 + 86400), testing::ElementsAre(1));
}

TEST(Encoding, AnExportStandardisesInFloat32AsTrainingDoes) {
  Generator rng(2);
  for (int trial = 0; trial < 400; ++trial) {
    models::Encoding encoding{.logarithms = trial % 2 == 0};
    const double centre = rng.normal() * std::pow(10, trial % 11), spread = std::abs(centre) / std::pow(10, trial % 7);
    encoding.means = {encoding.transformed(centre)};
    encoding.deviations = {std::abs(encoding.transformed(centre + spread) - encoding.means[0])};
    for (const double number :
         {centre + spread * rng.normal(), centre * 1.24, centre * 1.26, -centre, 0.0, 0.0 + NAN}) {
      models::SplitNumbers split = models::split_numbers({number}, {1, 1});
      if (!needs_remainders(encoding)) split.remainders = {};
      const double wanted = inputs_for(encoding, number)[0];
      EXPECT_NEAR(standardised_in_ops(encoding, split).item(), wanted, 3e-5 * std::max(1.0, std::abs(wanted)))
          << number << " about " << centre << " in trial " << trial;
    }
  }
}

TEST(Encoding, CentresBeforeRoundingUnlessTheWeightsWereTrainedOtherwise) {
  const std::string released =
      R"({"architecture":"deepfm","width":8,"hidden":[4],"hashing":"xxh3-by-column-1","tasks":[],
          "encoding":{"table_rows":9,"logarithms":false,"means":[2014102144],"deviations":[1]},
          "schema":{"format":"csv","named":true,"label_words":[],"drops_zeros":false,"columns":[
            {"name":"click","role":"label","values":0},{"name":"hour","role":"numbers","values":0}]}})";
  models::ModelCard card = models::ModelCard::from({{"click_model", released}}, "weights").value();
  const auto saved_again = [&] { return models::ModelCard::from(card.metadata(), "weights").value().encoding; };
  EXPECT_THAT(inputs_for(saved_again(), 2014102123), testing::ElementsAre(0));
  card.encoding.rounds_first = false;
  EXPECT_THAT(inputs_for(saved_again(), 2014102123), testing::ElementsAre(-21));
}

TEST(Collisions, AreCountedOrEstimated) {
  const auto among = [](int ids, int64_t rows) {
    models::Collisions::Result result;
    run_ranks(2, [&](const Communicator& world) {
      models::Collisions collisions(rows);
      Generator rng(1);
      for (int i = 0; i < ids; ++i) {
        const uint64_t key = rng.bits();
        if (i % 3 != world.rank()) collisions.add(key);  // A third of them are seen twice.
      }
      const auto found = collisions.finish(world);
      if (world.rank() == 0) result = found;
    });
    return result;
  };
  EXPECT_EQ(among(1000, 1 << 30).distinct_ids, 1000);
  EXPECT_EQ(among(1000, 1 << 30).share, 0);
  EXPECT_EQ(among(1000, 1).share, 1);
  const auto many = among(150'000, 300'000);
  EXPECT_FALSE(many.exact);
  EXPECT_NEAR(many.distinct_ids, 150'000, 3000);
  EXPECT_NEAR(many.share, 1 - std::exp(-0.5), 0.01);
}

}  // namespace
}  // namespace paddle_dp::test
