#include <array>
#include <future>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "collectives/rendezvous/job.h"
#include "collectives/rendezvous/server.h"
#include "tests/support/errors.h"
#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::rendezvous {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

Identity rank_of(const Server& server, int rank, int size, const std::string& host = "here") {
  return {.rank = rank, .size = size, .address = server.address(), .token = "t", .host_id = host, .host_name = host};
}

// Joins one rank for each entry of `hosts`.
std::vector<std::shared_ptr<Job>> join_all(const Server& server, const std::vector<std::string>& hosts) {
  const int size = static_cast<int>(hosts.size());
  std::vector<std::future<std::shared_ptr<Job>>> joins(size);
  for (int rank = 0; rank < size; ++rank) {
    joins[rank] =
        std::async(std::launch::async, [&, rank] { return Job::join(rank_of(server, rank, size, hosts[rank])); });
  }
  std::vector<std::shared_ptr<Job>> jobs(size);
  for (int rank = 0; rank < size; ++rank) jobs[rank] = joins[rank].get();
  return jobs;
}

TEST(Rendezvous, EveryRankLearnsWhereEveryRankRuns) {
  const auto host = rc::gen::element<std::string>("n8", "n9", "n10", "gpu09.lan", "gpu10.lan", "head", "99", "100");
  EXPECT_TRUE(rc::check([&] {
    const auto hosts = *rc::gen::resize(9, rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(host)));
    const Server server(static_cast<int>(hosts.size()), "t");
    for (const auto& job : join_all(server, hosts)) {
      const int self = job->rank();
      for (int rank = 0; rank < job->size(); ++rank) {
        RC_ASSERT(job->host_name_of(rank) == hosts[rank]);
        RC_ASSERT((job->host_of(rank) == job->host_of(self)) == (hosts[rank] == hosts[self]));
      }
      RC_ASSERT(job->local_rank() == std::count(hosts.begin(), hosts.begin() + self, hosts[self]));
      RC_ASSERT(job->local_size() == std::count(hosts.begin(), hosts.end(), hosts[self]));
    }
  }));
}

TEST(Rendezvous, ValuesBelongToOneSession) {
  const Server server(2, "t");
  for (const std::string& value : {std::string("a\0\xff", 3), std::string()}) {
    const auto jobs = join_all(server, {"a", "b"});
    EXPECT_EQ(jobs[0]->session(), jobs[1]->session());
    auto gathered = std::async(std::launch::async, [&] { return jobs[0]->all_gather("k", "zero", std::array{1, 0}); });
    jobs[1]->put("k", value);
    EXPECT_THAT(gathered.get(), ElementsAre(value, "zero"));
    EXPECT_EQ(jobs[1]->get("k", 0), "zero");
    EXPECT_THAT(error_of([&] { jobs[1]->put("k", "again"); }), HasSubstr("already stored 'k'"));
  }
}

TEST(Rendezvous, DeadlinesNameTheMissingRanks) {
  const Server server(5, "t");
  const auto jobs = join_all(server, {"a", "a", "a", "a", "a"});
  jobs[2]->put("k", "");
  EXPECT_THAT(error_of([&] {
                jobs[0]->all_gather("k", "", std::array{0, 1, 2, 3, 4}, Seconds(0.05));
              }),
              HasSubstr("ranks 1, 3-4 did not send 'k' within 0.05 s"));
  EXPECT_THAT(error_of([&] { Job::join(rank_of(server, 1, 5), {}, Seconds(0.05)); }),
              HasSubstr("ranks 0, 2-4 of 5 did not join within 0.05 s"));
}

TEST(Rendezvous, NobodyWaitsForARankThatHasEnded) {
  Server server(2, "t");
  const auto jobs = join_all(server, {"a", "a"});
  auto waiting = std::async(std::launch::async, [&] { return error_of([&] { jobs[0]->get("k", 1); }); });
  server.rank_ended(1);
  EXPECT_THAT(waiting.get(), HasSubstr("rank 1 has ended"));
  EXPECT_THAT(error_of([&] { Job::join(rank_of(server, 0, 2)); }), HasSubstr("rank 1 ended without joining"));
}

TEST(Rendezvous, StrangersAreRefusedAndDoNoHarm) {
  const Server server(2, "t");
  Identity stranger = rank_of(server, 0, 2);
  stranger.token = "u";
  EXPECT_THAT(error_of([&] { Job::join(stranger); }), HasSubstr("belongs to another job"));
  EXPECT_THAT(error_of([&] { Job::join(rank_of(server, 0, 3)); }), HasSubstr("expects 3 ranks, but the job has 2"));
  EXPECT_THAT(error_of([&] { Job::join(rank_of(server, 2, 2)); }), HasSubstr("only ranks 0 to 1"));
  EXPECT_EQ(join_all(server, {"a", "a"})[1]->local_rank(), 1);
}

TEST(Rendezvous, TwoProcessesWithOneRankAreBothTold) {
  const Server server(2, "t");
  const auto join = [&] { return error_of([&] { Job::join(rank_of(server, 1, 2)); }); };
  auto other = std::async(std::launch::async, join);
  EXPECT_THAT(join(), HasSubstr("two processes claim to be rank 1"));
  EXPECT_THAT(other.get(), HasSubstr("two processes claim to be rank 1"));
}

TEST(Rendezvous, ARanksTrafficDoesNotGrowWithTheJob) {
  const auto bytes_a_rank = [](const char* ranks) {
    return std::stoi(test::run({test::built("tests/bin/rendezvous_load"), ranks}).output);
  };
  EXPECT_LT(bytes_a_rank("384"), bytes_a_rank("16") + 24) << "only rank numbers get longer";
}

TEST(Rendezvous, RanksMeetTwiceUnderMpirun) {
  const auto outcome = test::run(test::under_mpirun(3, {test::built("tests/bin/joining_rank")}));
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("round 1: rank 2 of 3, local 2 of 3, binds 127.0.0.1, met 0,1,2"));
}

}  // namespace
}  // namespace paddle_dp::rendezvous
