#include "executor/sync/plan.h"

#include <gmock/gmock.h>

#include "executor/sync/strategies.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<ParameterFacts> some_parameters{
    {.name = "large", .shape = {200, 100}, .optimizers = {"adam"}},
    {.name = "small", .shape = {100}, .optimizers = {"adam"}},
    {.name = "lazy", .shape = {900, 100}, .is_sparse = true, .optimizers = {"adagrad"}},
    {.name = "moving", .shape = {900, 100}, .is_sparse = true, .optimizers = {"adam"}, .updates_every_row = true},
    {.name = "frozen", .shape = {9}, .is_frozen = true, .optimizers = {"adam"}},
    {.name = "spare", .shape = {9}}};

std::vector<std::string_view> strategies_for(const DataParallelOptions& options, int ranks = 2, int64_t step = 0) {
  std::vector<std::string_view> names;
  for (const Placement& placement : make_plan(options, some_parameters, ranks, step).placements)
    names.push_back(placement.strategy->name);
  return names;
}

TEST(Plan, ShardsWhereThatAddsNoTrafficOrWhereItIsAskedTo) {
  const auto are = [](const char* large, const char* small, const char* lazy, const char* moving) {
    return ElementsAre(large, small, lazy, moving, "frozen", "averaged only");
  };
  const auto unsharded = are("replicated", "replicated", "replicated rows", "replicated rows");
  EXPECT_THAT(strategies_for({}), are("sharded update", "sharded update", "sharded rows", "replicated rows"));
  EXPECT_EQ(strategies_for({.shards = 3}), strategies_for({}));
  EXPECT_THAT(strategies_for({}, 1), unsharded);
  EXPECT_THAT(strategies_for({.sharded_update = false}), unsharded);
  EXPECT_THAT(strategies_for({.compression = {bfloat16}}), unsharded);
  EXPECT_THAT(strategies_for({.sharded_update = true, .compression = {bfloat16}}),
              are("sharded update", "sharded update", "sharded rows", "sharded update"));
  const Compression late_dgc{.dgc = DgcOptions{.begin_step = 5}};
  EXPECT_THAT(strategies_for({.compression = late_dgc}, 2, 4), unsharded);
  EXPECT_THAT(strategies_for({.sharded_update = true, .compression = late_dgc}, 2, 5),
              are("DGC", "sharded update", "sharded rows", "sharded update"));
}

TEST(Plan, ReplicatesTheDenseUpdateOfTwoElasticHostsUnlessAskedToShardOrOnCards) {
  const auto dense = [](const DataParallelOptions& options, bool is_cpu) {
    const Plan plan =
        make_plan(options, some_parameters, 2, 0, {.hosts = 2, .is_cpu = is_cpu, .ranks_mirror_each_other = true});
    EXPECT_EQ(plan.placements[2].strategy->name, "sharded rows");
    return plan.placements[0].strategy->name;
  };
  EXPECT_EQ(dense({}, true), "replicated");
  EXPECT_EQ(dense({}, false), "sharded update");
  EXPECT_EQ(dense({.sharded_update = true}, true), "sharded update");
}

TEST(Plan, SaysWhyItHasNotSharded) {
  EXPECT_THAT(to_string(make_plan({}, some_parameters, 2)), HasSubstr("replicated rows (its unused rows move too"));
  EXPECT_THAT(to_string(make_plan({.compression = {float16}}, some_parameters, 2)),
              testing::AllOf(HasSubstr("not sharded unless you ask"), HasSubstr("The loss is scaled")));
}

TEST(Plan, BalancesWholeTensorsOverTheRanks) {
  std::vector<ParameterFacts> matrices;
  for (const int64_t rows : {10, 50, 30, 20})
    matrices.push_back({.shape = {rows, 8}, .optimizers = {"muon"}, .needs_whole_tensors = true});
  std::vector<std::optional<int>> owners;
  for (const Placement& placement : make_plan({}, matrices, 2).placements) owners.push_back(placement.owner);
  EXPECT_THAT(owners, ElementsAre(0, 0, 1, 1));
}

TEST(Plan, RefusesAParameterThatCannotBeTrained) {
  const auto error_for = [](const ParameterFacts& parameter) {
    return error_of([&] { make_plan({}, {parameter}, 1); });
  };
  EXPECT_THAT(error_for({.name = "w", .optimizers = {"sgd", "adam"}}),
              HasSubstr("w is in more than one optimizer (sgd, adam)"));
  EXPECT_THAT(error_for({.name = "w", .dtype = float16, .optimizers = {"sgd"}}), HasSubstr("but w is float16"));
}

}  // namespace
}  // namespace paddle_dp::test
