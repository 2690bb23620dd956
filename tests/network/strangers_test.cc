// Who may join a job that spans hosts.

#include "tests/jobs/slurm.h"
#include "tests/network/helpers.h"

namespace paddle_dp::test {
namespace {

const auto refused_with_advice = Ended(1, AllOf(HasSubstr("the secret differs"), HasSubstr("PADDLE_DP_JOB_TOKEN")));

// The folder is the home of both hosts. A stranger is the same program with a home of its own.
class Strangers : public TwoHosts {
 protected:
  Environment own_home() const { return {{"HOME", home_.path()}}; }
  std::string shared_secret() const { return split_list(read_file(folder() / ".paddle-dp/secret")).at(0); }

 private:
  ScratchDir home_;
};

TEST_F(Strangers, CannotTakeALaunchersPlaceOrEndTheJob) {
  for (const std::string flags : {"--master h1:7000 --nnodes 2 ", "--ips h1,h2 "}) {
    Process& master = start_on(1, launch_command(flags, rank_program("twice")));
    EXPECT_THAT(run_on(2, launch_command(flags, {"true"}), own_home()), refused_with_advice);
    // From a member, this disagreement would end the job.
    const std::string other_terms = flags.starts_with("--ips") ? "--ips h2,h1" : "--master h1:7000 --nnodes 3";
    EXPECT_THAT(run_on(2, launch_command(other_terms, {"true"}), own_home()), refused_with_advice);
    EXPECT_THAT(run_on(2, launch_command(flags, rank_program("twice"))), summed_as(1, 2));
    EXPECT_THAT(master.wait(), AllOf(summed_as(0, 2), Ended(0, HasSubstr("whose secret differs"))));
  }
}

TEST_F(Strangers, CannotTakeThePlaceOfARankOfTorchrun) {
  const auto rank = [](const char* number, Environment environment) {
    environment.insert({{"RANK", number},
                        {"WORLD_SIZE", "2"},
                        {"LOCAL_WORLD_SIZE", "1"},
                        {"MASTER_ADDR", "h1"},
                        {"MASTER_PORT", "29500"},
                        {"TORCHELASTIC_RUN_ID", "none"},
                        {"TORCHELASTIC_USE_AGENT_STORE", "True"}});
    return environment;
  };
  Process& first = start_on(1, rank_program("twice"), rank("0", {}));
  EXPECT_THAT(run_on(2, rank_program("twice"), rank("1", own_home())), refused_with_advice);
  EXPECT_THAT(run_on(2, rank_program("twice"), rank("1", {})), summed_as(1, 2));
  EXPECT_THAT(first.wait(), summed_as(0, 2));
}

TEST_F(Strangers, AreToldHowToJoinAndThatWorksWithoutAHome) {
  const Words launch = launch_command("--ips h1,h2", rank_program("twice"));
  Environment homeless{{"HOME", folder() / "missing"}};
  EXPECT_THAT(run_on(1, launch, homeless), Ended(1, testing::MatchesRegex("[^\n]*needs a secret[^\n]*TOKEN[^\n]*\n")));
  EXPECT_THAT(run_on(1, launch_command("--nproc 2", rank_program("twice")), homeless), summed_as(1, 2, "shm"));
  Process& master = start_on(1, launch);
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder() / ".paddle-dp/secret"); }));
  homeless["PADDLE_DP_JOB_TOKEN"] = shared_secret();
  EXPECT_THAT(run_on(2, launch, homeless), summed_as(1, 2));
  EXPECT_THAT(master.wait(), summed_as(0, 2));
}

TEST_F(Strangers, FindNeitherTheSecretNorTheRanksTokenOnTheLink) {
  start_on(2, helper_script("record_link.py") + Words{"frames"}).wait_for_output("recording");
  const Words rank = shell("echo $PADDLE_DP_JOB_TOKEN >token.$RANK; exec \"$@\"") + Words{"sh"} + rank_program("twice");
  launch_on(1, "--job_id plain-to-see", rank);
  ASSERT_THAT(launch_on(2, "--job_id plain-to-see", rank).wait(), summed_as(1, 2));
  start_on(1, rank_program("twice"), hand_made_rank(0, "h1:7000"));
  ASSERT_THAT(run_on(2, rank_program("twice"), hand_made_rank(1, "h1:7000")), summed_as(1, 2));
  launch_on(1, "--job_id the-last-job", {"true"});
  launch_on(2, "--job_id the-last-job", {"true"}).wait();

  const auto was_sent = [&](const std::string& text) {
    return read_file(folder() / "frames").find(text) != std::string::npos;
  };
  ASSERT_TRUE(eventually([&] { return was_sent("the-last-job"); }));
  EXPECT_TRUE(was_sent("plain-to-see"));
  EXPECT_FALSE(was_sent(shared_secret()));
  EXPECT_FALSE(was_sent(split_list(read_file(folder() / "token.1")).at(0)));
}

TEST_F(Strangers, OnTheMastersHostAreRefusedAsOtherUsersOverIpv4AndIpv6) {
  ASSERT_THAT(run_on(1, shell("ip addr add fd77::1/64 dev eth0 nodad")), Ended(0, ""));
  // The capability lets that user reach the build folder, wherever it is.
  const Words as_nobody{"setpriv", "--reuid=65534", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"};
  const auto refused = Ended(1, HasSubstr("belongs to another user"));
  const Environment guessed{{"PADDLE_DP_JOB_TOKEN", "sesame"}};
  int port = 7000;
  for (const std::string host : {"h1", "10.77.0.1", "[fd77::1]", "127.0.0.1", "[::1]"}) {
    SCOPED_TRACE(host);
    const bool is_loopback = host == "127.0.0.1" || host == "[::1]";
    const Environment secret = is_loopback ? Environment() : guessed;
    const std::string flags = fmt::format("--master {}:{} --nnodes 2 --log_dir '' --rank ", host, ++port);
    start_on(1, launch_command(flags + "0", {"true"}), secret);
    EXPECT_THAT(run_on(1, as_nobody + launch_command(flags + "1", {"true"}), secret), refused);
    EXPECT_THAT(run_on(1, launch_command(flags + "1", {"true"}), secret), Ended(0, ""));
    if (is_loopback) continue;  // Ranks meet there through a Unix socket.
    const std::string master = fmt::format("{}:{}", host, ++port);
    start_on(1, joining_rank(), hand_made_rank(0, master, secret));
    EXPECT_THAT(run_on(1, as_nobody + joining_rank(), hand_made_rank(1, master, secret)), refused);
  }
}

TEST_F(Slurm, TasksMeetThroughTheSharedHomeAndNotWithoutIt) {
  const ScratchDir other_home;
  const Words srun{"srun", "-N2", "-K"};
  const Words on_h2_another_home =
      shell("[ $SLURM_NODEID = 1 ] && HOME=$0; exec \"$@\"") + Words{other_home.path().string()};
  for (const Words& task : {rank_program("twice"), launch_command("", rank_program("twice"))}) {
    EXPECT_THAT(run_in_cluster(srun + task), summed_as(1, 2));
    EXPECT_THAT(run_in_cluster(srun + on_h2_another_home + task).output,
                AllOf(HasSubstr("the secret differs"), Not(HasSubstr(": sum"))));
  }
}

}  // namespace
}  // namespace paddle_dp::test
