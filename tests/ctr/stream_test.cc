#include <numeric>

#include <gmock/gmock.h>
#include <paddle_dp/programs/ctr/click_stream.h>

#include "models/ctr/job/holdout.h"
#include "tests/ctr/logs.h"
#include "tests/support/ranks.h"

namespace paddle_dp::test {
namespace {

// The number of each sample is its position.
std::vector<models::TextSource> numbered_files(const std::vector<int>& lengths) {
  std::vector<models::TextSource> files;
  int position = 0;
  for (const int length : lengths) {
    std::string text = "click,number\n";
    for (int i = 0; i < length; ++i) text += fmt::format("{},{:05}\n", i % 2, position++);
    files.push_back(log_of(text));
  }
  return files;
}

models::ClickStream stream_of(const Communicator& world, const std::vector<models::TextSource>& files,
                              const DataLoaderOptions& options,
                              const models::ShuffleLimits& limits = {.pile_size = 50}) {
  const models::Schema schema = models::csv_schema(numbered_files({2}), {.numeric = {"number"}});
  return {models::ClickLog::survey(world, models::LogInput::of(world, files), schema, models::Labels::read),
          {.table_rows = 1, .means = {0}, .deviations = {1}},
          options,
          limits};
}

using Parts = std::vector<std::vector<int64_t>>;

// The sorted samples of each part of each step, over all ranks.
Parts global_parts(int ranks, const std::vector<int>& lengths, const DataLoaderOptions& options, int64_t epoch = 0,
                   int64_t first_step = 0, const models::ShuffleLimits& limits = {.pile_size = 50}) {
  Parts all;
  run_ranks(ranks, [&](const Communicator& world) {
    BatchSource source = stream_of(world, numbered_files(lengths), options, limits).epoch(epoch);
    skip_steps(source, first_step);
    for (std::vector<Batch> parts = source(); !parts.empty(); parts = source()) {
      for (const Batch& part : parts) {
        EXPECT_EQ(part["numbers"].to_vector<int64_t>(), part.ids.to_vector<int64_t>());
        std::vector<int64_t> ids = all_gather(world, part.ids).to_vector<int64_t>();
        std::ranges::sort(ids);
        if (world.rank() == 0) all.push_back(ids);
      }
    }
  });
  return all;
}

TEST(ClickStream, GivesEachSampleOnceInTheSameBatchesOnAnyNumberOfRanks) {
  for (const std::vector<int>& lengths : {std::vector{301}, {100, 0, 7, 194}, std::vector(43, 7)}) {
    const DataLoaderOptions options{.global_batch = 32, .accumulate = 2, .seed = 3};
    const Parts alone = global_parts(1, lengths, options);
    std::vector<int64_t> seen;
    for (const std::vector<int64_t>& part : alone) seen.insert(seen.end(), part.begin(), part.end());
    EXPECT_EQ(alone.at(0).size(), 16);
    std::vector<int64_t> all(301);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_NE(seen, all);
    std::ranges::sort(seen);
    EXPECT_EQ(seen, all);
    for (const int ranks : {2, 5}) EXPECT_EQ(global_parts(ranks, lengths, options), alone);
    EXPECT_NE(global_parts(1, lengths, options, 1), alone);
    EXPECT_EQ(global_parts(3, lengths, options, 0, 6), Parts(alone.begin() + 12, alone.end()));
  }
}

TEST(ClickStream, HeldOutAndKeptSamplesMakeUpTheLog) {
  for (const bool from_end : {false, true}) {
    const Communicator world = Communicator::alone();
    const std::vector<models::TextSource> files = numbered_files({700, 0, 3, 404});
    const auto split = models::SplitLog::of(
        world,
        models::ClickLog::survey(world, models::LogInput::of(world, files),
                                 models::csv_schema(files, {.numeric = {"number"}}), models::Labels::read),
        from_end);
    const auto numbers_of = [](const models::ClickLog& log) {
      const models::ClickStream stream(log, {.means = {0}, .deviations = {1}}, {.global_batch = 2000},
                                       {.pile_size = 50});
      return stream.epoch(0)().at(0)["numbers"].to_vector<int64_t>();
    };
    std::vector<int64_t> seen = numbers_of(split.value().held_out), all(1107);
    EXPECT_EQ(seen.size(), 110);
    EXPECT_EQ(std::ranges::count_if(seen, [](int64_t number) { return number < 500; }), from_end ? 0 : 50);
    std::ranges::copy(numbers_of(split.value().kept), back_inserter(seen));
    std::iota(all.begin(), all.end(), 0);
    std::ranges::sort(seen);
    EXPECT_EQ(seen, all);
  }
}

TEST(ClickStream, KeepsTheFilesOrderWithoutShuffling) {
  EXPECT_EQ(global_parts(2, {2, 3, 2}, {.global_batch = 3, .shuffle = false}), (Parts{{0, 1, 2}, {3, 4, 5}, {6}}));
}

TEST(ClickStream, ARankOpensOnlyItsShareOfManyFilesAndAResumedOneSkipsThoseThatAreDone) {
  run_ranks(2, [](const Communicator& world) {
    std::vector<models::TextSource> files = numbered_files({100, 102, 98, 101, 100, 99});
    int opened = 0;
    for (models::TextSource& file : files) {
      file.open = [&opened, open = file.open] {
        ++opened;
        return open();
      };
    }
    const auto drain = [&](const BatchSource& source) {
      opened = 0;
      while (!source().empty()) continue;
      return opened;
    };
    const models::ClickStream shuffled = stream_of(world, files, {.global_batch = 50});
    EXPECT_EQ(opened, 3);
    EXPECT_EQ(drain(shuffled.epoch(0)), 3);
    EXPECT_EQ(drain(shuffled.epoch(1)), 0);
    BatchSource in_order = stream_of(world, files, {.global_batch = 50, .shuffle = false}).epoch(0);
    skip_steps(in_order, 11);
    EXPECT_EQ(drain(in_order), 1);
  });
}

TEST(ClickStream, GivesTheSameBatchesFromMemoryFromAScratchFileAndWithLittleRoom) {
  const DataLoaderOptions options{.global_batch = 64, .seed = 1};
  const Parts from_memory = global_parts(1, {1500, 501}, options, 1, 0, {.pile_size = 300});
  for (const double room : {1e9, 4e4, 0.0}) {
    const models::ShuffleLimits limits{.pile_size = 300, .memory_bytes = 0, .scratch_bytes = room};
    EXPECT_EQ(global_parts(2, {1500, 501}, options, 1, 0, limits), from_memory);
    EXPECT_EQ(global_parts(1, {1500, 501}, options, 1, 17, limits), Parts(from_memory.begin() + 17, from_memory.end()));
  }
}

TEST(ClickStream, EveryBatchIsASampleOfTheWholeLog) {
  for (const std::vector<int>& lengths : {std::vector{4000}, std::vector(100, 40)}) {
    for (const std::vector<int64_t>& batch : global_parts(1, lengths, {.global_batch = 100})) {
      // Neither the place in the log, nor the place in a pattern as long as a round of the deal, decides the batch.
      EXPECT_NEAR(std::ranges::count_if(batch, [](int64_t id) { return id < 2000; }), 50, 20);
      EXPECT_NEAR(std::ranges::count_if(batch, [](int64_t id) { return id % 80 < 40; }), 50, 20);
    }
  }
}

}  // namespace
}  // namespace paddle_dp::test
